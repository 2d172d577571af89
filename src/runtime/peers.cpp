#include "runtime/peers.h"

#include <algorithm>
#include <charconv>

#include "core/fail.h"

namespace wick {
namespace {

constexpr std::chrono::milliseconds kTick{200};
/// A killed process closes NCCL's sockets, then frees its GPU, and only then closes its link.
constexpr std::chrono::seconds kTimeToLearnOfDeath{3};

}  // namespace

Peers::Peers(const Placement& placement, std::vector<Link> links, FailureHandler on_failure,
             std::function<std::string()> find_fault)
    : rank_(placement.rank),
      patience_(placement.patience),
      on_failure_(std::move(on_failure)),
      find_fault_(std::move(find_fault)) {
  for (int rank = rank_ == 0 ? 1 : 0; Link & link : links)
    peers_.emplace_back(std::move(link), rank++);
  watcher_ = std::thread([this] { watch(); });
}

Peers::~Peers() {
  for (Peer& peer : peers_) post(peer, Link::Kind::goodbye, std::to_string(joint_steps_));
  {
    const std::lock_guard lock(mutex_);
    is_leaving_ = true;
  }
  watcher_.join();
}

void Peers::post(Peer& peer, Link::Kind kind, std::string_view body) {
  const std::lock_guard lock(peer.sending);
  peer.link.send(kind, body);  // If this fails, the watcher will find out why.
}

void Peers::send(std::string_view message) {
  check();
  for (Peer& peer : peers_) post(peer, Link::Kind::data, message);
}

std::optional<std::string> Peers::receive(std::size_t peer) {
  Peer& from = peers_.at(peer);
  std::unique_lock lock(mutex_);
  has_news_.wait(lock, [&] { return failure_ || !from.inbox.empty() || from.left_after; });
  if (failure_) throw Error(*failure_);
  if (from.inbox.empty()) return std::nullopt;
  std::string message = std::move(from.inbox.front());
  from.inbox.pop_front();
  return message;
}

void Peers::check() const {
  const std::lock_guard lock(mutex_);
  if (failure_) throw Error(*failure_);
}

void Peers::fail_all(std::string_view cause) {
  spread({fmt::format("rank {} failed: {}", rank_, cause)});
}

void Peers::fail_exchange(std::string_view cause) {
  {
    std::unique_lock lock(mutex_);
    has_news_.wait_for(lock, kTimeToLearnOfDeath, [&] { return failure_.has_value(); });
  }
  fail_all(cause);
}

void Peers::lose(const Peer& peer, std::string_view how) {
  spread({fmt::format("rank {} {}", peer.rank, how), /*is_known_to_first_rank=*/rank_ == 0});
}

void Peers::spread(const Failure& failure) {
  const std::lock_guard turn(spreading_);
  {
    const std::lock_guard lock(mutex_);
    if (failure_) return;
    failure_ = failure.reason;
  }
  for (Peer& peer : peers_) {
    // A peer that holds up another message is not reading.
    const std::unique_lock lock(peer.sending, kTick);
    if (lock) peer.link.send(Link::Kind::failure, failure.reason);
  }
  on_failure_(failure);
  has_news_.notify_all();
}

void Peers::listen_to(Peer& peer) {
  while (std::optional<Link::Message> message = peer.link.poll()) {
    peer.silence = {};
    std::string& body = message->body;
    if (message->kind == Link::Kind::failure) return spread({escape_controls(body)});
    if (message->kind == Link::Kind::heartbeat) continue;
    const std::lock_guard lock(mutex_);
    if (message->kind == Link::Kind::goodbye) {
      std::from_chars(body.data(), body.data() + body.size(), peer.left_after.emplace());
    } else {
      peer.inbox.push_back(std::move(body));
    }
    has_news_.notify_all();
  }
  if (peer.left_after) {
    if (joint_steps_ > *peer.left_after) lose(peer, "left while the others still needed it");
  } else if (peer.link.is_broken()) {
    lose(peer, "has died");
  } else if (peer.silence > patience_) {
    lose(peer, fmt::format("has been silent for {} s", patience_.count()));
  }
}

void Peers::watch() {
  const auto is_over = [&] {
    const std::lock_guard lock(mutex_);
    const auto has_left = [](const Peer& peer) { return peer.left_after.has_value(); };
    return failure_ || (is_leaving_ && std::ranges::all_of(peers_, has_left));
  };
  // If all ranks finish their work while it ages, it has done no harm.
  std::string fault;
  std::chrono::milliseconds fault_age{0};
  for (auto last_beat = std::chrono::steady_clock::now(); !is_over();) {
    std::vector<const os::Socket*> sockets;
    for (const Peer& peer : peers_) {
      if (!peer.link.is_broken()) sockets.push_back(&peer.link.socket());
    }
    os::Socket::await(sockets, kTick);
    // Silence is counted in beats, so it does not grow while the whole job is suspended.
    const auto now = std::chrono::steady_clock::now();
    const bool beats = now - last_beat >= kTick;
    if (beats) last_beat = now;
    for (Peer& peer : peers_) {
      if (beats) {
        peer.silence += kTick;
        const std::unique_lock lock(peer.sending, std::try_to_lock);
        if (lock) peer.link.send(Link::Kind::heartbeat);
      }
      listen_to(peer);
    }
    if (!beats) continue;
    if (fault.empty()) fault = find_fault_();
    if (!fault.empty()) fault_age += kTick;
    if (fault_age > kTimeToLearnOfDeath) fail_all(fault);
  }
}

}  // namespace wick
