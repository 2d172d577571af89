// Max pooling, with a window in each lane. A part of kernels.cpp.
namespace wick::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE auto tap_of(const WindowLines& lines, Index window, std::int32_t tap) {
  return hn::Min(hn::Add(hn::LoadU(kI32, lines.first + window), hn::Set(kI32, tap * lines.step)),
                 hn::LoadU(kI32, lines.last + window));
}

void highest_in_windows(const float* plane, const WindowLines& rows, const WindowLines& columns,
                        Index n, float* out, Index* places) {
  for (Index i = 0; i < n; i += kLanes) {
    Floats highest = splat(-kInfinity);
    auto best = hn::Add(tap_of(rows, i, 0), tap_of(columns, i, 0));
    for (std::int32_t row = 0; row < rows.taps; ++row) {
      for (std::int32_t column = 0; column < columns.taps; ++column) {
        const auto place = hn::Add(tap_of(rows, i, row), tap_of(columns, i, column));
        const Floats value = hn::GatherIndex(kF32, plane, place);
        const auto wins = hn::Or(hn::Gt(value, highest), hn::IsNaN(value));
        highest = hn::IfThenElse(wins, value, highest);
        best = hn::IfThenElse(hn::RebindMask(kI32, wins), place, best);
      }
    }
    const Index count = std::min(kLanes, n - i);
    count == kLanes ? store(highest, out + i) : store_some(highest, count, out + i);
    std::int32_t lanes[kLanes];
    hn::StoreU(best, kI32, lanes);
    std::copy_n(lanes, count, places + i);
  }
}

}  // namespace
}  // namespace wick::cpu::HWY_NAMESPACE
