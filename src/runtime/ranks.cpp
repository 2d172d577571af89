#include "runtime/ranks.h"

#include <algorithm>
#include <exception>

#include "backends/cuda/cuda.h"
#include "core/environment.h"
#include "core/fail.h"
#include "core/os/system.h"
#include "runtime/mpi_collectives.h"
#include "runtime/rendezvous.h"

namespace wick {
namespace {

Device device_for(const Placement& placement, std::string_view name) {
  if (name == "auto") name = cuda::gpu_present() ? "cuda" : "cpu";
  if (name != "cuda") return Device::open(name);
  // A scheduler may show each rank only its own GPU.
  return Device::cuda(placement.local_rank % std::max(cuda::gpu_count(), 1));
}

std::string place_of(Device device) {
  const Backend& backend = Backend::of(device);
  return fmt::format(
      "{} {}", os::host_name(),
      backend.type() == "cuda" ? cuda::bus_address(*backend.index()) : backend.name());
}

void set_default(const char* variable, const std::string& value) {
  if (!env(variable)) os::set_variable(variable, value);
}

}  // namespace

Ranks::Ranks(const Placement& placement, Peers::FailureHandler on_failure,
             std::optional<os::Socket> listener)
    : placement_(placement) {
  std::vector<Link> links;
  if (leads()) {
    if (!listener) listener = os::Socket::listen(placement.host, placement.port);
    links = await_ranks(placement, *listener);
  } else {
    links.push_back(reach_first_rank(placement));
  }
  is_on_loopback_ = std::ranges::all_of(links, &os::Socket::is_loopback, &Link::socket);
  peers_.emplace(
      placement, std::move(links),
      [this, on_failure = std::move(on_failure)](const Peers::Failure& failure) {
        if (on_failure) on_failure(failure);
        const std::lock_guard lock(mutex_);
        if (collectives_) collectives_->abort();
      },
      [this] {
        const std::unique_lock lock(mutex_, std::try_to_lock);
        return lock && collectives_ ? collectives_->fault() : std::string();
      });
}

Ranks::Ranks(int rank, int size) : placement_{.rank = rank, .size = size} {}

Ranks::~Ranks() {
  if (std::uncaught_exceptions() > 0) fail_all("it was ended by an exception");
}

void Ranks::open(std::string_view device) {
  device_ = device_for(placement_, device);
  const bool is_cuda = Backend::of(device_).type() == "cuda";
  if (!is_cuda && !device_.is_cpu()) fail("ranks cannot exchange tensors on {}", device_.name());
  const std::string kind = is_cuda ? "a GPU" : "the CPU";
  if (const auto kinds = exchange(kind); std::ranges::count(kinds, kind) < size()) {
    fail("the ranks have different devices ({}); name one kind for all", listed(kinds));
  }
  if (device_.is_cpu() && !placement_.by_mpirun) {
    fail("CPU ranks exchange their tensors through MPI; start them with `mpirun -n {}`", size());
  }
  // Once within the engine, a rank could no longer be told that another lacks it.
  device_.is_cpu() ? require_mpi_plugin() : cuda::require_collectives();
  const std::string place = place_of(device_);
  sharers_ = static_cast<int>(std::ranges::count(exchange(place), place));
  if (device_.is_cpu()) return use(device_, open_mpi_collectives(rank(), size()));
  if (sharers_ > 1 && !device.starts_with("cuda:")) {
    warn("{} ranks share {}, which is slow; start no more on a machine than it has GPUs", sharers_,
         device_.name());
  }
  open_nccl();
}

void Ranks::open_nccl() {
  // NCCL would listen on the network even for a job on one machine.
  if (exchange(is_on_loopback_ ? "local" : "").front() == "local")
    set_default("NCCL_SOCKET_IFNAME", "lo");
  // It lets two ranks have one GPU only if it takes them for two machines.
  if (sharers_ > 1) set_default("NCCL_HOSTID", fmt::format("wick-rank-{}", rank()));
  // It would take its memory at the first exchange, when the KV cache has it all.
  set_default("NCCL_RUNTIME_CONNECT", "0");
  const std::string id = exchange(leads() ? cuda::new_collectives_id() : "").front();
  use(device_, cuda::open_collectives(Backend::of(device_), id, rank(), size()));
}

void Ranks::use(Device device, std::unique_ptr<Collectives> collectives) {
  device_ = device;
  const std::lock_guard lock(mutex_);
  collectives_ = std::move(collectives);
}

void Ranks::on_collectives(const std::function<void(Collectives&)>& work) {
  if (!peers_) return;
  peers_->check();
  peers_->begin_joint_step();
  try {
    work(*collectives_);
  } catch (const Error& error) {
    peers_->fail_exchange(error.what());
    peers_->check();  // It names the first cause.
  }
}

void Ranks::all_reduce(const Tensor& x) {
  on_collectives([&](Collectives& engine) { engine.all_reduce(x); });
}

Tensor Ranks::all_gather(const Tensor& x) {
  std::vector<std::int64_t> sizes = {size()};
  sizes.insert(sizes.end(), x.shape().begin(), x.shape().end());
  Tensor out = Tensor::empty(Shape(sizes), x.dtype(), x.device());
  if (x.numel() > 0) on_collectives([&](Collectives& engine) { engine.all_gather(x, out); });
  return out;
}

void Ranks::broadcast(const Tensor& x, int root) {
  on_collectives([&](Collectives& engine) { engine.broadcast(x, root); });
}

std::string Ranks::receive(std::size_t peer) {
  std::optional<std::string> message = peers_->receive(peer);
  if (!message) fail("rank {} left while the others still needed it", leads() ? peer + 1 : 0);
  return std::move(*message);
}

std::vector<std::string> Ranks::exchange(const std::string& own) {
  std::vector<std::string> all(size(), own);
  if (!peers_) return all;
  if (leads()) {
    for (int rank = 1; rank < size(); ++rank) all[rank] = receive(rank - 1);
    for (const std::string& text : all) peers_->send(text);
  } else {
    peers_->send(own);
    for (std::string& text : all) text = receive(0);
  }
  return all;
}

void Ranks::announce(std::string_view message) {
  if (peers_) peers_->send(message);
}

std::optional<std::string> Ranks::await_announcement() {
  return peers_ ? peers_->receive(0) : std::nullopt;
}

void Ranks::fail_all(std::string_view cause) {
  if (peers_) peers_->fail_all(cause);
}

void Ranks::check() const {
  if (peers_) peers_->check();
}

}  // namespace wick
