#pragma once

#include "backends/cuda/kernels/functions.cuh"
#include "backends/cuda/kernels/tma.cuh"
#include "backends/cuda/kernels/wgmma.cuh"

namespace wick::cuda {

/// activation(x · weightᵀ + bias) on Hopper, in 16 bits, without a trip through memory between.
///
/// Each multiprocessor has one persistent block: a producer, and two consumers that take the tiles
/// in turns, so that one's activations run under the other's products. The two blocks of a cluster
/// work on the same columns, and each loads half of the weights for both.
template <typename T, typename Activation>
struct ActivatedGemm {
  using Params = ActivatedGemmParams;
  static constexpr int kHalves = Params::kRows / kWgmmaRows;
  static constexpr int kPanels = Params::kColumns / Params::kPanel;
  static constexpr int kConsumerWarps = 2 * kWarpgroupWarps;

  using InputTile = PanelTile<Params::kRows, Params::kPanel * sizeof(T)>;
  using WeightTile = PanelTile<Params::kColumns, Params::kPanel * sizeof(T)>;
  /// A warp's results pass through one of these on their way out.
  using OutputTile = PanelTile<kMmaRows, Params::kPanel * sizeof(T)>;
  using Sums = float[Params::kColumns / 2];

  static constexpr int kWeightOffset = Params::kStages * InputTile::kBytes;
  static constexpr int kOutputOffset = kWeightOffset + Params::kStages * WeightTile::kBytes;
  static constexpr int kRingOffset = kOutputOffset + kConsumerWarps * OutputTile::kBytes;
  static_assert(kRingOffset + sizeof(Ring<Params::kStages>) <= Params::kSharedBytes);

  static u32 tiles() { return shared_address(dynamic_shared); }
  static InputTile input_tile(u32 item) { return InputTile{tiles()}[item % Params::kStages]; }
  static WeightTile weight_tile(u32 item) {
    return WeightTile{tiles() + kWeightOffset}[item % Params::kStages];
  }
  static auto& ring() {
    return *reinterpret_cast<Ring<Params::kStages>*>(dynamic_shared + kRingOffset);
  }
  static int rank() { return blockIdx.x % Params::kCluster; }

  /// The block's tile number `turn`. Neighbouring clusters share their rows, through the L2 cache.
  struct Place {
    Place(const Params& p, int turn) {
      const int index = (blockIdx.x + turn * gridDim.x) / Params::kCluster;
      exists = index < p.cluster_tiles;
      row = (index / p.column_tiles * Params::kCluster + rank()) * Params::kRows;
      column = index % p.column_tiles * Params::kColumns;
    }

    bool exists;
    int row, column;
  };

  static void produce(const Params& p) {
    constexpr int kOwnColumns = Params::kColumns / Params::kCluster;
    u32 item = 0;
    for (int turn = 0; Place(p, turn).exists; ++turn) {
      const Place place(p, turn);
      for (int step = 0; step < p.steps; ++step, ++item) {
        const int depth = step * Params::kPanel;
        ring().wait_for_room(item);
        Barrier& filled = ring().filled(item);
        filled.arrive_and_expect(InputTile::kBytes + WeightTile::kBytes);
        load_box(input_tile(item).base, p.x, {depth, place.row}, filled);
        load_box<Params::kCluster>(weight_tile(item).row_start(0, rank() * kOwnColumns), p.weight,
                                   {depth, place.column + rank() * kOwnColumns}, filled);
      }
    }
  }

  static void issue_step(Sums (&sums)[kHalves], u32 item, bool accumulate) {
    constexpr int kDepth = kWgmmaDepthBytes / sizeof(T);
    ring().wait_until_filled(item);
    begin_products(sums[0], sums[1]);
#pragma unroll
    for (int depth = 0; depth < Params::kPanel; depth += kDepth) {
#pragma unroll
      for (int half = 0; half < kHalves; ++half) {
        Wgmma<T, Params::kColumns>::template multiply<Depth::across, Depth::across>(
            sums[half], descriptor<T, Depth::across>(input_tile(item), half * kWgmmaRows, depth),
            descriptor<T, Depth::across>(weight_tile(item), 0, depth), accumulate || depth > 0);
      }
    }
    commit_products();
  }

  /// A lane's two columns of a panel's bias.
  static u32 load_bias(const Params& p, int column) {
    const int own = column + 2 * lane_index();
    return p.bias && own < p.columns ? static_cast<const u32*>(p.bias)[own / 2] : 0;
  }

  /// Activates a warp's 16 rows of one panel, and sends them on their way.
  static void store_panel(const Params& p, const float* sums, u32 biases, int row, int column) {
    u32 pairs[Params::kPanel / 4];
#pragma unroll
    for (int i = 0; i < Params::kPanel / 2; i += 2) {
      const float2 bias =
          unpack<T>(__shfl_sync(kAllLanes, biases, (first_column_of_thread() + column_of(i)) / 2));
      pairs[i / 2] =
          pack<T>(Activation::of(sums[i] + bias.x), Activation::of(sums[i + 1] + bias.y));
    }
    const OutputTile tile = OutputTile{tiles() + kOutputOffset}[warp_index() - kWarpgroupWarps];
    wait_until_boxes_are_read();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < Params::kPanel / 4; i += 4) {
      const u32 byte = (i / 2 + lane_index() / 16) * kVectorBytes;
      store_matrices(tile.at(lane_index() % 16, byte),
                     {pairs[i], pairs[i + 1], pairs[i + 2], pairs[i + 3]});
    }
    fence_shared_for_async();
    __syncwarp();
    if (lane_index() == 0) store_box(tile.base, p.out, {column, row});
  }

  static void consume(const Params& p, int consumer) {
    Sums sums[kHalves];
    for (int turn = consumer; Place(p, turn).exists; turn += 2) {
      const Place place(p, turn);
      u32 biases[kPanels];
#pragma unroll
      for (int panel = 0; panel < kPanels; ++panel) {
        biases[panel] = load_bias(p, place.column + panel * Params::kPanel);
      }
      // Barrier 0 belongs to __syncthreads.
      if (turn > 0) sync_at(1 + consumer, 2 * kWarpgroupSize);
      u32 item = turn * p.steps;
      issue_step(sums, item, false);
#pragma unroll 1
      for (int step = 1; step < p.steps; ++step, ++item) {
        issue_step(sums, item + 1, true);
        wait_for_products<1>();
        ring().emptied(item).template arrive_in_cluster<Params::kCluster>();
      }
      if (Place(p, turn + 1).exists) arrive_at(2 - consumer, 2 * kWarpgroupSize);
      wait_for_products<0>(sums[0], sums[1]);
      ring().emptied(item).template arrive_in_cluster<Params::kCluster>();

      const int row = place.row + warp_index() % kWarpgroupWarps * kMmaRows;
#pragma unroll
      for (int panel = 0; panel < kPanels; ++panel) {
        const int column = panel * Params::kPanel;
#pragma unroll
        for (int half = 0; half < kHalves; ++half) {
          store_panel(p, &sums[half][column / 2], biases[panel], row + half * kWgmmaRows,
                      place.column + column);
        }
      }
    }
    wait_until_boxes_are_read();
  }

  static void run(const Params& p) {
    release_next_kernel();
    if (threadIdx.x == 0) ring().init(1, Params::kCluster * kWarpgroupWarps);
    sync_cluster<Params::kCluster>();
    wait_for_inputs();
    if (const int warpgroup = warpgroup_index(); warpgroup == 0) {
      shrink_registers_to<24>();
      if (threadIdx.x == 0) produce(p);
    } else {
      grow_registers_to<240>();
      consume(p, warpgroup - 1);
    }
    // A block's barriers have to outlive the other block's arrivals.
    sync_cluster<Params::kCluster>();
  }
};

}  // namespace wick::cuda
