"""The members of structs, as each compiler reports them. ctypes, which follows the C ABI, says where they are."""

from ctypes import c_double, c_float, c_int, c_int8, c_short, c_uint32, c_void_p

from rtcbuild.builder.member_names import likely_names
from rtcbuild.compilers.jobs import Entry, Module
from tests.support.structs import structure

SOURCE = """
#define LIMIT 4
#define PAIR(first, second) short first; short second;
struct Base { signed char tag; };
struct Point { float x, y{1}; };
template <class T> struct Outer : Base {
  T scale = 1;
  Point corners[2];
  PAIR(low, high)
  union { int whole; float real; };
  const float* __restrict__ data;
  unsigned bits : 3;
  static const int shared = LIMIT;
  typedef int Index;
  enum { Lanes = 2 };
  __device__ int method(int argument) const { return argument; }
};
class Sealed {
  int count;
  struct Inner { private: double weights[2]; } inner;
 public:
  float open;
};
struct Node;
__global__ void k(Outer<double> outer, const Point* points, Node* node, int method, Sealed sealed) {}
"""
Point = structure(x=c_float, y=c_float)
Outer = structure(
    tag=c_int8, scale=c_double, corners=Point * 2, low=c_short, high=c_short, real=c_int, data=c_void_p, bits=c_uint32
)
Sealed = structure(count=c_int, inner=c_double * 2, open=c_float)


def outline(ctype):
    return [(name, offset, member.dtype) for name, offset, member in ctype.members]


def test_public_data_members_are_found_and_private_ones_can_be_asked_for(build, compiler):
    fields = ((4, "count"), (4, "inner.weights[1]"))
    module = build(compiler, SOURCE, Entry("k", fields, members="pointees", member_names=likely_names([SOURCE])))
    outer, points, node, number, sealed = module.functions[0].parameters
    dtypes = {"tag": "int8", "scale": "float64", "corners": None, "low": "int16", "high": "int16", "real": "float32"}
    assert outline(outer) == [
        *((name, getattr(Outer, name).offset, dtype) for name, dtype in dtypes.items()),
        ("whole", Outer.real.offset, "int32"),
        ("data", Outer.data.offset, "float32"),
    ]
    assert outline(outer.members[2][2]) == outline(points) == [("x", 0, "float32"), ("y", 4, "float32")]
    assert (outline(node), outline(number), outline(sealed)) == ([], [], [("open", Sealed.open.offset, "float32")])
    private = [(offset, ctype.dtype) for offset, ctype in module.functions[0].fields]
    assert private == [(0, "int32"), (Sealed.inner.offset + 8, "float64")]
    assert module.warnings == ()
    assert Module.from_json(module.to_json(), module.code) == module
    if compiler.name != "hiprtc":  # Its code keeps the names that carry the answers.
        assert module.code == build(compiler, SOURCE).code


def test_long_lists_of_members_and_parameters_are_within_the_compilers_depth(build, any_nvrtc):
    fields, parameters = "".join(f"int f{n};" for n in range(220)), "".join(f", int p{n}" for n in range(210))
    source = f"struct Wide {{ {fields} }};\n__global__ void k(Wide wide{parameters}) {{}}"
    (function,) = build(any_nvrtc, source, Entry("k", members="values", member_names=likely_names([source]))).functions
    assert outline(function.parameters[0]) == [(f"f{n}", 4 * n, "int32") for n in range(220)]


def test_members_and_fields_are_found_in_the_oldest_dialect(build, any_nvrtc):
    source = "struct Point { float x, y; };\n__global__ void k(Point point) {}"
    entry = Entry("k", ((0, "y"),), members="values", member_names=likely_names([source]))
    (function,) = build(any_nvrtc, source, entry, options=["-std=c++11"]).functions
    assert (len(function.parameters[0].members), function.fields[0][0]) == (2, 4)


def test_struct_that_cannot_be_asked_still_compiles_with_a_warning(build, any_nvrtc):
    source = """
        template <class T> struct Box { T item; __device__ auto rank() { return T::rank; } };
        __global__ void k(Box<int> box) {}
    """
    module = build(any_nvrtc, source, Entry("k", members="values", member_names=("item", "rank")))
    assert [warning.text.endswith("only its size") for warning in module.warnings] == [True]
