#pragma once

#include "backends/cuda/kernels/hopper_linear/weights.cuh"
#include "backends/cuda/kernels/linear_epilogue.cuh"
#include "backends/cuda/kernels/tasks.cuh"

namespace wick::cuda {

/// What a block multiplies at a time: a task by a tile, over some of the panels.
struct Place {
  Task task;
  int tile, first_panel, end_panel;
};

/// The roles that both kernels are made of: two threads that load the weights and the inputs, two
/// warpgroups that multiply half a tile each, and those who finish. The weights have a ring of
/// their own, so they can be under way before there are any inputs.
///
/// A task has up to kSlots slots. The kSharers blocks of a cluster take the same task, and each
/// loads some of its inputs for all. The multiplying warpgroups are the block's first two.
template <typename Epilogue, int kSlots, int kWeightStages, int kInputStages, int kSharers,
          typename Weights0, typename Weights1, typename Weights2>
class Pipeline {
 public:
  using Params = HopperLinearParams;
  using Finish = Epilogue;
  using T = typename Finish::T;
  static constexpr int kMostSlots = kSlots;
  static constexpr int kBlocks = kSharers;
  static constexpr int kStepPanels = Weights0::kPanels;
  static constexpr int kMultipliers = 2 * kWarpgroupSize;

  using InputTile = PanelTile<kSlots, Params::kPanelBytes>;
  static constexpr int kHalfBytes = [] {
    constexpr int kOfTwo =
        Weights0::kBytes > Weights1::kBytes ? Weights0::kBytes : Weights1::kBytes;
    return kOfTwo > Weights2::kBytes ? kOfTwo : Weights2::kBytes;
  }();
  static constexpr int kTileBytes =
      kInputStages * InputTile::kBytes + kWeightStages * 2 * kHalfBytes;

  struct Rings {
    void init() {
      weights.init(1, kMultipliers / kWarpSize);
      inputs.init(1, kSharers * kMultipliers / kWarpSize);
    }

    Ring<kWeightStages> weights;
    Ring<kInputStages> inputs;
  };

  /// `tiles` is a multiple of 1,024.
  Pipeline(const Params& params, u32 tiles, Rings& rings)
      : p(params), tiles_(tiles), rings_(rings) {}

  /// Those past the depth are zeros.
  static int panels(const Params& p) {
    return ceil_div<int>(p.depth * sizeof(Input), kAtOnce * Params::kPanelBytes) * kAtOnce;
  }

  void load_weights(const Place& place) {
    const HalfTile halves[2] = {half_of_tile(place, 0), half_of_tile(place, 1)};
    const int parts[2] = {part_of(place, 0), part_of(place, 1)};
    int bytes = 0;
    for (const int part : parts) with_weights(part, [&]<typename W>() { bytes += W::kBytes; });
#pragma unroll 1
    for (int panel = place.first_panel; panel < place.end_panel; panel += kStepPanels, ++step_) {
      rings_.weights.wait_for_room(step_);
      if (p.steps_under_way < kWeightStages && step_ >= p.steps_under_way)
        rings_.weights.wait_until_filled(step_ - p.steps_under_way);
      Barrier& filled = rings_.weights.filled(step_);
      filled.arrive_and_expect(bytes);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        with_weights(parts[half], [&]<typename W>() {
          W::load(weights_of(step_, half), halves[half], p.depth, panel / kStepPanels, filled);
        });
      }
    }
  }

  void load_inputs(const Place& place) {
    const int boxes = ceil_div(place.task.count, kUnit);
#pragma unroll 1
    for (int panel = place.first_panel; panel < place.end_panel; ++panel, ++panel_) {
      rings_.inputs.wait_for_room(panel_);
      Barrier& filled = rings_.inputs.filled(panel_);
      filled.arrive_and_expect(boxes * kUnit * InputTile::kRowBytes);
#pragma unroll 1
      for (int box = (blockIdx.x + panel) % kSharers; box < boxes; box += kSharers) {
        load_box<kSharers>(inputs_of(panel_).row_start(0, box * kUnit), p.x,
                           {panel * Params::kPanelPairs, place.task.first + box * kUnit}, filled);
      }
    }
  }

  /// Calls `take(sums)` with this thread's accumulators, of which there are as few as will do.
  void multiply(const Place& place, auto take) {
    const int half = warpgroup_index();
    with_weights(part_of(place, half), [&]<typename W>() {
      multiply_narrowest<W, Params::least_width(kSlots)>(place, half, take);
    });
  }

  /// `read(slot, row of the tile)` gives the products of kWidth rows. `thread` is one of kThreads
  /// that share out the slots from `first_slot` on, in steps of `slot_step`.
  template <int kThreads, int kWidth, int kSlotsAtOnce>
  static void finish(const Params& p, const Place& place, int thread, int first_slot, int slot_step,
                     auto read) {
    constexpr int kLanes = (Finish::kGated ? Params::kHalfRows : Params::kTileRows) / kWidth;
    const Params::Part& part = p.parts[part_of(p, place, 0)];
    const int row = thread % kLanes * kWidth;
    const int within = (place.tile - part.first_tile) * kLanes * kWidth + row;
    if (within >= part.rows) return;
    const int column = part.first_column + within;
    const Task& task = place.task;
    const int stride = kThreads / kLanes * slot_step;
#pragma unroll 1
    for (int first = first_slot + thread / kLanes * slot_step; first < task.count;
         first += kSlotsAtOnce * stride) {
      int targets[kSlotsAtOnce];
      typename Finish::template Addends<kWidth> addends[kSlotsAtOnce];
      Vec<float, kWidth> products[kSlotsAtOnce][Finish::kGated ? 2 : 1];
#pragma unroll
      for (int i = 0; i < kSlotsAtOnce; ++i) {
        const int slot = min(first + i * stride, task.count - 1);
        const float scale = kIsHalf<Input> ? 1 : p.x_scales[task.first + slot];
        targets[i] = row_of_slot(p.tasks, task.first + slot);
        addends[i] = Finish::template fetch<kWidth>(p.epilogue, targets[i], column, task.matrix);
#pragma unroll
        for (int half = 0; half <= Finish::kGated; ++half) {
          products[i][half] = read(slot, half * Params::kHalfRows + row);
#pragma unroll
          for (float& each : products[i][half].values) each *= scale;
        }
      }
#pragma unroll
      for (int i = 0; i < kSlotsAtOnce && first + i * stride < task.count; ++i) {
        Finish::store(p.epilogue, targets[i], column, products[i][0], products[i][Finish::kGated],
                      addends[i]);
      }
    }
  }

 private:
  using Input = typename Weights0::Input;
  static constexpr int kUnit = Params::slot_unit(kSlots);
  /// So many panels follow each other without a pause: one is made while another is multiplied.
  static constexpr int kAtOnce = kStepPanels < 4 ? 1 : (kSlots <= 32 ? 4 : 2);

  static int part_of(const Params& p, const Place& place, int half) {
    if constexpr (Finish::kGated) return half;
    return (place.tile >= p.parts[1].first_tile) + (place.tile >= p.parts[2].first_tile);
  }
  int part_of(const Place& place, int half) const { return part_of(p, place, half); }

  HalfTile half_of_tile(const Place& place, int half) const {
    const Params::Part& part = p.parts[part_of(place, half)];
    const int number = Finish::kGated ? place.tile : 2 * (place.tile - part.first_tile) + half;
    return {part, place.task.matrix, number * Params::kHalfRows,
            p.reads_once ? read_once() : read_often()};
  }

  static void with_weights(int part, auto use) {
    if (!kSame<Weights2, Weights0> && part == 2) {
      use.template operator()<Weights2>();
    } else if (!kSame<Weights1, Weights0> && part == 1) {
      use.template operator()<Weights1>();
    } else {
      use.template operator()<Weights0>();
    }
  }

  InputTile inputs_of(u32 panel) const { return InputTile{tiles_}[panel % kInputStages]; }
  u32 weights_of(u32 step, int half) const {
    return tiles_ + kInputStages * InputTile::kBytes +
           (2 * (step % kWeightStages) + half) * kHalfBytes;
  }

  template <typename W, int kWidth>
  void multiply_narrowest(const Place& place, int half, auto take) {
    if constexpr (kWidth < kSlots) {
      if (place.task.count > kWidth)
        return multiply_narrowest<W, kWidth + kUnit>(place, half, take);
    }
    float sums[kWidth / 2] = {};
    W weights;
#pragma unroll 1
    for (int first = place.first_panel; first < place.end_panel; first += W::kPanels, ++step_) {
      rings_.weights.wait_until_filled(step_);
      weights.start(weights_of(step_, half));
      if constexpr (W::kIsReadByProducts) {
        add_panel(weights, 0, sums);
        wait_for_products<1>();
        if (first > place.first_panel) give_back<W>(panel_ - 2);
      } else {
        add_from_registers(weights, place.end_panel - first, sums);
        arrive_as_warp(rings_.weights.emptied(step_));
      }
    }
    wait_for_products<0>(sums);
    if constexpr (W::kIsReadByProducts) give_back<W>(panel_ - 1);
    weights.finish(sums);
    take(sums);
  }

  void add_panel(auto& weights, int panel, auto& sums) {
    weights.multiply(panel, sums, [&] {
      rings_.inputs.wait_until_filled(panel_);
      return inputs_of(panel_++);
    });
  }

  /// Up to so many of a step's panels.
  template <typename W>
  void add_from_registers(W& weights, int most, auto& sums) {
#pragma unroll
    for (int first = 0; first < W::kPanels; first += kAtOnce) {
      if (first > 0 && first >= most) break;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        add_panel(weights, first + i, sums);
        if (i == 0) continue;
        wait_for_products<1>();
        give_back<W>(panel_ - 2);
      }
      // Operands in registers that are in use across a branch make ptxas serialize all products.
      wait_for_products<0>(sums);
      give_back<W>(panel_ - 1);
    }
  }

  template <typename W>
  void give_back(u32 panel) {
    rings_.inputs.emptied(panel).template arrive_in_cluster<kSharers>();
    if constexpr (W::kIsReadByProducts) rings_.weights.emptied(panel).arrive_once();
  }

  const Params& p;
  u32 tiles_;
  Rings& rings_;
  /// How many steps of weights and panels of inputs this thread has dealt with.
  u32 step_ = 0;
  u32 panel_ = 0;
};

}  // namespace wick::cuda
