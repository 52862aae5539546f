// PTX, which the driver compiles, so that the build needs no CUDA toolkit.
#pragma once

namespace streampool::test {

// One of these two heads goes before kKernelsPtx.
inline constexpr const char* kPlainHeadPtx = R"(
.version 6.0
.target sm_50
.address_size 64

.func await_turn() { ret; }
)";

inline constexpr const char* kDependentHeadPtx = R"(
.version 7.8
.target sm_90
.address_size 64

.func await_turn() {
  griddepcontrol.launch_dependents;
  griddepcontrol.wait;
  ret;
}
)";

/// Byte `i` of a pattern is the top byte of ((pattern << 32) + i) times an odd constant.
inline constexpr const char* kKernelsPtx = R"(
// Fills the block if `tally` is null. Otherwise checks it, and adds to the Tally there.
.visible .entry visit(.param .u64 data_in, .param .u64 size_in, .param .u64 pattern_in,
                      .param .u64 tally_in) {
  .reg .u64 data, size, seed, tally, index, stride, place, expected, found, seen, wrong;
  .reg .u32 group, groups, member, members;
  .reg .pred fills, is_past_end, differs;

  ld.param.u64 data, [data_in];
  ld.param.u64 size, [size_in];
  ld.param.u64 seed, [pattern_in];
  ld.param.u64 tally, [tally_in];
  shl.b64 seed, seed, 32;
  setp.eq.u64 fills, tally, 0;
  mov.u32 group, %ctaid.x;
  mov.u32 groups, %nctaid.x;
  mov.u32 member, %tid.x;
  mov.u32 members, %ntid.x;
  cvt.u64.u32 index, member;
  mad.wide.u32 index, group, members, index;
  mul.wide.u32 stride, groups, members;
  mov.u64 seen, 0;
  mov.u64 wrong, 0;
  call await_turn, ();

next_byte:
  setp.ge.u64 is_past_end, index, size;
  @is_past_end bra report;
  add.u64 place, data, index;
  add.u64 expected, seed, index;
  mul.lo.u64 expected, expected, 0x1E3779B97F4A7C15;
  shr.u64 expected, expected, 56;
  add.u64 index, index, stride;
  @fills st.global.u8 [place], expected;
  @fills bra next_byte;
  ld.global.u8 found, [place];
  setp.ne.u64 differs, found, expected;
  @differs add.u64 wrong, wrong, 1;
  add.u64 seen, seen, 1;
  bra next_byte;

report:
  @fills ret;
  red.global.add.u64 [tally], seen;
  setp.ne.u64 differs, wrong, 0;
  @differs red.global.add.u64 [tally + 8], wrong;
  ret;
}

.visible .entry delay(.param .u64 nanoseconds_in) {
  .reg .u64 duration, start, elapsed;
  .reg .pred is_early;

  ld.param.u64 duration, [nanoseconds_in];
  mov.u64 start, %globaltimer;
spin:
  mov.u64 elapsed, %globaltimer;
  sub.u64 elapsed, elapsed, start;
  setp.lt.u64 is_early, elapsed, duration;
  @is_early bra spin;
  ret;
}
)";

}  // namespace streampool::test
