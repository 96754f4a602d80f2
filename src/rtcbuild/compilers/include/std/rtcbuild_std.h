// What the stand-ins share.
//
// Any header of cuda/std takes thirty times as long to compile as a small kernel. So <algorithm>, <type_traits> and
// <utility> have their common parts here, and take the rest from cuda/std only under RTCB_WHOLE_STD, with which a
// source is compiled again if it lacked something.
#pragma once

#if defined(RTCB_WHOLE_STD) && !__has_include(<cuda/std/utility>)
#undef RTCB_WHOLE_STD
#endif

// Names are forwarded one by one: with all of cuda::std, `using namespace std` would make `sqrt(x)` ambiguous.
#define RTCB_USE(name) using ::cuda::std::name;

#ifdef __HIPCC_RTC__
// hipRTC has a few of these names already, and which depends on its version. This way, its own win.
#define RTCB_BEGIN_STD namespace std { namespace __rtcb {} using namespace __rtcb; namespace __rtcb {
#define RTCB_END_STD }}
#else
#define RTCB_BEGIN_STD namespace std {
#define RTCB_END_STD }
#endif
