#include <algorithm>

#include "backends/cpu/gemm.h"
#include "backends/cpu/operations.h"
#include "backends/cpu/patch.h"
#include "backends/cpu/thread_pool.h"
#include "core/correlation.h"

// Vectors run along the result's channels. The order of each sum follows from the shapes alone, so
// results depend neither on timing nor on the number of threads.
namespace wick::cpu {
namespace {

/// Multiply-adds that take as long as reading one element.
constexpr Index kTapsPerRead = 4;

/// Cuts a group's channels into blocks that are padded to whole vectors.
struct ChannelBlocks {
  explicit ChannelBlocks(Index channel_count)
      : channels(channel_count),
        width(std::min(2 * kernels().tile_columns, round_up(channels, kernels().lanes))),
        count(ceil_div(channels, width)) {}

  Index size_of(Index block) const { return std::min(width, channels - block * width); }
  Index padded_size_of(Index block) const { return round_up(size_of(block), kernels().lanes); }

  Index channels, width, count;
};

/// [groups, out, in, height, width] as f32 [groups, blocks, in, height, width, a block's channels].
Tensor pack_filters(const Tensor& weight, const ChannelBlocks& blocks) {
  const Shape& sizes = weight.shape();
  Tensor packed =
      Tensor::empty({sizes[0], blocks.count, sizes[2], sizes[3], sizes[4], blocks.width});
  if (blocks.channels % kernels().lanes != 0) fill({0, 0, packed});
  for (Index block = 0; block < blocks.count; ++block) {
    const Index size = blocks.size_of(block);
    copy({weight.narrow(1, block * blocks.width, size).permute({0, 2, 3, 4, 1}),
          packed.select(1, block).narrow(-1, 0, size)});
  }
  return packed;
}

/// Writes a tile's [windows, channels] sums to `out`.
void store_sums(Rows<const float> sums, Index channels, const Tiling::Tile& tile, const Tensor& out,
                Index image, Index first_channel) {
  const Shape& strides = out.strides();
  const Elements corner =
      Elements(out, strides[3]) + (image * strides[0] + first_channel * strides[1] +
                                   tile.row * strides[2] + tile.column * strides[3]);
  auto* const floats = corner.array_or<float>(nullptr);
  if (floats != nullptr && out.is_contiguous()) {
    return kernels().transpose(sums, tile.size(), channels, {floats, strides[1]});
  }
  const Scratch memory(channels * tile.size());
  const Rows<float> planes{memory.data(), tile.size()};
  kernels().transpose(sums, tile.size(), channels, planes);
  for (Index channel = 0; channel < channels; ++channel) {
    for (Index row = 0; row < tile.rows; ++row) {
      write(planes[channel] + row * tile.columns, tile.columns,
            corner + (channel * strides[1] + row * strides[2]));
    }
  }
}

/// A task is a tile of windows for a block of channels.
void correlate(const Correlation& job) {
  const Index groups = job.weight.size(0);
  const Index inputs = job.weight.size(2);
  const Index depth = inputs * job.rows.size * job.columns.size;
  const ChannelBlocks blocks(job.weight.size(1));
  const Tiling tiling(job.out.size(2), job.out.size(3));
  const Tensor filters = pack_filters(job.weight, blocks);
  const FloatArray bias(job.bias);
  const Index tasks = job.out.size(0) * groups * tiling.count() * blocks.count;
  const Index cost = tiling[0].size() * blocks.width * ceil_div(depth, kTapsPerRead);
  parallel_for(tasks, cost, [&](Index begin, Index end) {
    Patch patch(job.rows, job.columns, tiling[0], inputs);
    const Scratch memory((tiling[0].size() + 1) * blocks.width);
    float* const start = memory.data();
    const Rows<float> sums{start + blocks.width, blocks.width};
    for (Index task = begin; task < end; ++task) {
      const Index block = task % blocks.count;
      const Tiling::Tile tile = tiling[task / blocks.count % tiling.count()];
      const Index group = task / blocks.count / tiling.count() % groups;
      const Index image = task / blocks.count / tiling.count() / groups;
      const Index channel = group * blocks.channels + block * blocks.width;
      if (task == begin || block == 0) patch.load(job.source, image, group * inputs, tile);
      std::fill_n(start, blocks.width, 0.0F);
      if (job.bias.defined()) std::copy_n(bias.data() + channel, blocks.size_of(block), start);
      const Rows<const float> all_filters{data_as<float>(filters), blocks.width};
      kernels().multiply_gathered({.a = patch.data(),
                                   .rows = patch.windows(tile.size()),
                                   .depth = patch.taps(depth),
                                   .b = all_filters.from((group * blocks.count + block) * depth),
                                   .addend = {start, 0},
                                   .c = sums,
                                   .columns = blocks.padded_size_of(block)});
      store_sums(sums, blocks.size_of(block), tile, job.out, image, channel);
    }
  });
}

/// The weight is cut into pieces: some inputs for a block of outputs. If those are few, the tiles
/// are dealt out in shares too, whose sums are added at the end.
class WeightGradient {
 public:
  explicit WeightGradient(const ConvolutionArgs& args)
      : args_(args),
        blocks_(args.weight.size(0) / args.groups),
        tiling_(args.y.size(2), args.y.size(3)),
        inputs_(args.weight.size(1)),
        taps_(args.rows.size * args.columns.size),
        piece_inputs_(ceil_div(inputs_, ceil_div(inputs_ * taps_, kPieceRows))),
        piece_floats_(piece_inputs_ * taps_ * blocks_.width),
        pieces_(args.groups * blocks_.count * ceil_div(inputs_, piece_inputs_)),
        tiles_(args.y.size(0) * tiling_.count()),
        shares_(std::min(ceil_div(kWantedTasks, pieces_), tiles_)),
        sums_(pieces_ * shares_ * piece_floats_) {}

  void run() const {
    const Index cost = tiles_ / shares_ * tiling_[0].size() * piece_floats_ / kTapsPerRead;
    parallel_for(pieces_ * shares_, cost, [&](Index begin, Index end) {
      for (Index task = begin; task < end; ++task) sum_share(task / shares_, task % shares_);
    });
    parallel_for(pieces_, shares_ * piece_floats_, [&](Index begin, Index end) {
      for (Index index = begin; index < end; ++index) store_piece(index);
    });
  }

 private:
  static constexpr Index kPieceRows = 576;
  static constexpr Index kWantedTasks = 32;

  struct Piece {
    Index group, block;
    /// Within the group.
    Index first_input, inputs;
    Index first_output;
  };

  Piece piece_at(Index index) const {
    const Index block = index % blocks_.count;
    const Index group = index / blocks_.count % args_.groups;
    const Index first = index / blocks_.count / args_.groups * piece_inputs_;
    return {group, block, first, std::min(piece_inputs_, inputs_ - first),
            group * blocks_.channels + block * blocks_.width};
  }

  /// [inputs × taps, a block's channels].
  Rows<float> sums_of(Index index, Index share) const {
    return {sums_.data() + (index * shares_ + share) * piece_floats_, blocks_.width};
  }

  void sum_share(Index index, Index share) const {
    const Piece piece = piece_at(index);
    const Tensor& y = args_.y;
    const Index plane = y.size(2) * y.size(3);
    Patch patch(args_.rows, args_.columns, tiling_[0], piece.inputs);
    const Scratch memory(tiling_[0].size() * blocks_.width);
    const Rows<float> gradients{memory.data(), blocks_.width};
    const Rows<float> sums = sums_of(index, share);
    kernels().fill(0, tiling_[0].size() * blocks_.width, gradients.data);
    kernels().fill(0, piece_floats_, sums.data);
    for (Index i = share * tiles_ / shares_; i < (share + 1) * tiles_ / shares_; ++i) {
      const Index image = i / tiling_.count();
      const Tiling::Tile tile = tiling_[i % tiling_.count()];
      patch.load(args_.x, image, piece.group * inputs_ + piece.first_input, tile);
      const Matrix planes{Elements(y) + image * y.size(1) * plane, plane, y.size(1), plane};
      pack(planes
               .block(piece.first_output, blocks_.size_of(piece.block),
                      tile.row * y.size(3) + tile.column, tile.size())
               .transposed(),
           gradients);
      kernels().multiply_gathered({.a = patch.data(),
                                   .rows = patch.taps(piece.inputs * taps_),
                                   .depth = patch.windows(tile.size()),
                                   .b = gradients,
                                   .addend = sums,
                                   .c = sums,
                                   .columns = blocks_.padded_size_of(piece.block)});
    }
  }

  void store_piece(Index index) const {
    const Piece piece = piece_at(index);
    const Rows<float> total = sums_of(index, 0);
    for (Index share = 1; share < shares_; ++share) {
      kernels().binary(BinaryOp::add, total.data, sums_of(index, share).data, piece_floats_,
                       total.data);
    }
    const Index length = piece.inputs * taps_;
    const Index outputs = blocks_.size_of(piece.block);
    const Scratch memory(outputs * length);
    const Rows<float> filters{memory.data(), length};
    kernels().transpose(total, length, outputs, filters);
    for (Index i = 0; i < outputs; ++i) {
      const Index first = (piece.first_output + i) * inputs_ + piece.first_input;
      write(filters[i], length, Elements(args_.weight) + first * taps_);
    }
  }

  const ConvolutionArgs& args_;
  ChannelBlocks blocks_;
  Tiling tiling_;
  Index inputs_, taps_;
  Index piece_inputs_, piece_floats_, pieces_;
  Index tiles_, shares_;
  Scratch sums_;
};

}  // namespace

bool convolve(const ConvolutionArgs& args) {
  if (args.pass == ConvolutionPass::weight_gradient) {
    WeightGradient(args).run();
    return true;
  }
  for_each_correlation(args, correlate);
  return true;
}

}  // namespace wick::cpu
