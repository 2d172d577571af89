#include "formats/pickle.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <span>

namespace wick::pickle {
namespace {

using std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t;

/// The instructions that Python writes, under the names that `pickletools` gives them.
// clang-format off
enum class Op : uint8_t {
  proto = 0x80, frame = 0x95, stop = '.', mark = '(', pop = '0', pop_mark = '1',
  none = 'N', newtrue = 0x88, newfalse = 0x89, binfloat = 'G',
  int_ = 'I', binint = 'J', binint1 = 'K', binint2 = 'M', long1 = 0x8A, long4 = 0x8B,
  short_binstring = 'U', binstring = 'T',
  short_binunicode = 0x8C, binunicode = 'X', binunicode8 = 0x8D,
  short_binbytes = 'C', binbytes = 'B', binbytes8 = 0x8E, bytearray8 = 0x96,
  empty_tuple = ')', tuple1 = 0x85, tuple2 = 0x86, tuple3 = 0x87, tuple = 't',
  empty_list = ']', append = 'a', appends = 'e', empty_dict = '}', setitem = 's', setitems = 'u',
  empty_set = 0x8F, additems = 0x90, frozenset = 0x91,
  binput = 'q', long_binput = 'r', memoize = 0x94, binget = 'h', long_binget = 'j',
  global = 'c', stack_global = 0x93, reduce = 'R', newobj = 0x81, build = 'b', binpersid = 'Q',
};
// clang-format on

class Machine {
 public:
  Machine(ByteReader& in, FindGlobal find_global, std::deque<Value>& values)
      : in_(in), find_global_(find_global), values_(values) {}

  const Value* run() {
    for (std::int64_t count = 0; count < kMaxInstructions; ++count) {
      const auto op = in_.read<Op>();
      if (op == Op::stop) return pop();
      step(op);
    }
    fail("the pickle is longer than the limit of {} instructions; save several files",
         kMaxInstructions);
  }

 private:
  void step(Op op) {
    switch (op) {
      case Op::proto: return check_protocol(in_.read<uint8_t>());
      case Op::frame: return void(in_.read<uint64_t>());
      case Op::mark: return marks_.push_back(stack_.size());
      case Op::pop: return void(pop());
      case Op::pop_mark: return void(pop_marked());

      case Op::none: return push({});
      case Op::newtrue: return push({Kind::boolean, 1});
      case Op::newfalse: return push({Kind::boolean, 0});
      case Op::int_: return push_decimal(in_.line());
      case Op::binint: return push({Kind::integer, in_.read<std::int32_t>()});
      case Op::binint1: return push({Kind::integer, in_.read<uint8_t>()});
      case Op::binint2: return push({Kind::integer, in_.read<uint16_t>()});
      case Op::long1: return push_long(in_.counted<uint8_t>());
      case Op::long4: return push_long(in_.counted<uint32_t>());
      case Op::binfloat: return push({Kind::opaque, 0, in_.take(sizeof(double))});

      case Op::short_binstring:
      case Op::short_binunicode: return push({Kind::text, 0, in_.counted<uint8_t>()});
      case Op::binstring:
      case Op::binunicode: return push({Kind::text, 0, in_.counted<uint32_t>()});
      case Op::binunicode8: return push({Kind::text, 0, in_.counted<uint64_t>()});
      case Op::short_binbytes: return push({Kind::opaque, 0, in_.counted<uint8_t>()});
      case Op::binbytes: return push({Kind::opaque, 0, in_.counted<uint32_t>()});
      case Op::binbytes8:
      case Op::bytearray8: return push({Kind::opaque, 0, in_.counted<uint64_t>()});

      case Op::empty_tuple:
      case Op::empty_list: return push({Kind::sequence});
      case Op::empty_dict: return push({Kind::dict});
      case Op::empty_set: return push({Kind::set});
      case Op::tuple1: return push({.kind = Kind::sequence, .items = pop(1)});
      case Op::tuple2: return push({.kind = Kind::sequence, .items = pop(2)});
      case Op::tuple3: return push({.kind = Kind::sequence, .items = pop(3)});
      case Op::tuple: return push({.kind = Kind::sequence, .items = pop_marked()});
      case Op::frozenset: return push({.kind = Kind::set, .items = pop_marked()});
      case Op::append: return add(Kind::sequence, pop(1));
      case Op::appends: return add(Kind::sequence, pop_marked());
      case Op::setitem: return add(Kind::dict, pop(2));
      case Op::setitems: return add(Kind::dict, pop_marked());
      case Op::additems: return add(Kind::set, pop_marked());

      case Op::binput: return remember(in_.read<uint8_t>());
      case Op::long_binput: return remember(in_.read<uint32_t>());
      case Op::memoize: return remember(memo_.size());
      case Op::binget: return recall(in_.read<uint8_t>());
      case Op::long_binget: return recall(in_.read<uint32_t>());

      case Op::global: return push_global(in_.line());
      case Op::stack_global: return push_global(pop(2));
      case Op::reduce:
      case Op::newobj: return push_call(pop(2));
      case Op::build: return set_state(pop());
      case Op::binpersid: return push({.kind = Kind::persistent, .target = pop()});
      default:
        fail(
            "the pickle has the instruction 0x{:02x}, which is not supported; the file is damaged, "
            "or holds more than tensors and plain values",
            static_cast<int>(op));
    }
  }

  static void check_protocol(int version) {
    if (version < 2 || version > 5) {
      fail("pickle protocol {} is not supported; expected 2 to 5", version);
    }
  }

  void push(Value value) { stack_.push_back(&values_.emplace_back(std::move(value))); }

  /// Values from before the latest mark are out of reach.
  void require(std::size_t count) const {
    if (stack_.size() - (marks_.empty() ? 0 : marks_.back()) < count) {
      fail_damaged("the pickle uses a value that it never made");
    }
  }

  Value& top() const {
    require(1);
    return *stack_.back();
  }

  const Value* pop() { return pop(1).front(); }

  std::vector<const Value*> pop(std::size_t count) {
    require(count);
    std::vector<const Value*> values(stack_.end() - static_cast<std::ptrdiff_t>(count),
                                     stack_.end());
    stack_.resize(stack_.size() - count);
    return values;
  }

  std::vector<const Value*> pop_marked() {
    if (marks_.empty()) fail_damaged("the pickle ends a group that it never started");
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop(count);
  }

  /// Python 2 wrote integers of over 32 bits like this.
  void push_decimal(std::string_view digits) {
    std::int64_t number = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    if (error != std::errc{} || end != digits.data() + digits.size()) {
      fail_damaged(fmt::format("the pickle has {} for an integer", quote(digits)));
    }
    push({Kind::integer, number});
  }

  /// In two's complement, the lowest byte first.
  void push_long(std::string_view bytes) {
    if (bytes.size() > sizeof(std::int64_t)) return push({Kind::opaque, 0, bytes});
    std::int64_t number = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::ranges::copy(bytes, reinterpret_cast<char*>(&number));
    push({Kind::integer, number});
  }

  void add(Kind kind, std::span<const Value* const> items) {
    Value& container = top();
    const bool fits =
        container.kind == kind || (kind == Kind::dict && container.kind == Kind::call);
    if (!fits || (kind == Kind::dict && items.size() % 2 != 0)) {
      fail_damaged("the pickle adds items to a value that cannot hold them");
    }
    container.items.insert(container.items.end(), items.begin(), items.end());
  }

  void remember(uint64_t index) { memo_[index] = &top(); }

  void recall(uint64_t index) {
    const auto found = memo_.find(index);
    if (found == memo_.end()) fail_damaged("the pickle recalls a value that it never stored");
    stack_.push_back(found->second);
  }

  void push_global(std::string_view module) {
    push({Kind::global, find_global_(module, in_.line())});
  }

  void push_global(std::span<const Value* const> names) {
    if (names[0]->kind != Kind::text || names[1]->kind != Kind::text) {
      fail_damaged("the pickle has a global without a name");
    }
    push({Kind::global, find_global_(names[0]->text, names[1]->text)});
  }

  void push_call(std::span<const Value* const> parts) {
    if (parts[0]->kind != Kind::global || parts[1]->kind != Kind::sequence) {
      fail_damaged("the pickle has a call without a function or without arguments");
    }
    push({.kind = Kind::call, .target = parts[0], .arguments = parts[1]});
  }

  void set_state(const Value* state) {
    if (top().kind != Kind::call) fail_damaged("the pickle gives attributes to a plain value");
    top().state = state;
  }

  ByteReader& in_;
  FindGlobal find_global_;
  std::deque<Value>& values_;
  std::vector<Value*> stack_;
  std::vector<std::size_t> marks_;
  std::map<uint64_t, Value*> memo_;
};

}  // namespace

Pickle::Pickle(ByteReader& in, FindGlobal find_global)
    : root_(Machine(in, find_global, values_).run()) {}

}  // namespace wick::pickle
