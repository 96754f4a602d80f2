// Opens and closes namespace std for the stand-ins.
#pragma once

#ifdef __HIPCC_RTC__
// hipRTC has a few of these names already, and which depends on its version. This way, its own win.
#define RTCB_BEGIN_STD namespace std { namespace __rtcb {} using namespace __rtcb; namespace __rtcb {
#define RTCB_END_STD }}
#else
#define RTCB_BEGIN_STD namespace std {
#define RTCB_END_STD }
#endif
