#include "wick/server.h"

#include <nanobind/stl/filesystem.h>

#include "binding.h"
#include "models/reply_settings.h"

// What wick/_server.py builds Server on, and the hub's download.
namespace wick::python {
namespace {

using Names = std::vector<std::string>;
using OptionalCount = std::optional<std::int64_t>;

void start_server(Server* self, Generator& generator, const ReplySettings& defaults,
                  const std::string& host, std::uint16_t port, const std::string& model_name,
                  const std::optional<std::string>& api_key, const Names& cors_origins,
                  const Names& allowed_hosts, std::int64_t drain_timeout,
                  std::optional<std::size_t> payload_limit, std::int64_t max_concurrent_requests,
                  std::int64_t max_client_batch_size, OptionalCount max_batch_requests,
                  OptionalCount max_batch_tokens, int workers,
                  std::optional<std::function<void(ServedRequest)>> on_request) {
  ServeOptions options{host,
                       port,
                       model_name,
                       api_key,
                       cors_origins,
                       allowed_hosts,
                       std::chrono::seconds(drain_timeout),
                       payload_limit,
                       max_concurrent_requests,
                       max_client_batch_size,
                       max_batch_requests,
                       max_batch_tokens,
                       workers,
                       defaults.options,
                       std::move(on_request).value_or(nullptr)};
  options.defaults.cancel = nullptr;
  new (self) Server(generator, options);
}

}  // namespace

void bind_server(nb::module_& m) {
  nb::class_<ServedRequest>(m, "ServedRequest", "A request that a Server has ended.")
      .def_ro("client", &ServedRequest::client)
      .def_ro("method", &ServedRequest::method)
      .def_ro("path", &ServedRequest::path)
      .def_ro("status", &ServedRequest::status, "0 if no response was begun.")
      .def_ro("complete", &ServedRequest::complete, "Whether all of the response was sent.")
      .def_ro("seconds", &ServedRequest::seconds)
      .def_ro("is_routine", &ServedRequest::is_routine, "As a health check is.");

  const ServeOptions usual;
  const auto none = nb::none();
  // Its threads may need the GIL, so it has to be stopped before Python drops it.
  nb::class_<Server>(m, "_Server")
      .def("__init__", start_server, "generator"_a, "defaults"_a, nb::kw_only(),
           "host"_a = usual.host, "port"_a = usual.port, "model_name"_a = "", "api_key"_a = none,
           "cors_origins"_a = nb::tuple(), "allowed_hosts"_a = nb::tuple(),
           "drain_timeout"_a = usual.drain_timeout.count(), "payload_limit"_a = none,
           "max_concurrent_requests"_a = usual.max_concurrent_requests,
           "max_client_batch_size"_a = usual.max_client_batch_size, "max_batch_requests"_a = none,
           "max_batch_tokens"_a = none, "workers"_a = usual.workers, "on_request"_a = none,
           WithoutGil())
      .def_prop_ro("url", &Server::url)
      .def("wait", &Server::wait, WithoutGil())
      .def("stop", &Server::stop, WithoutGil());

  m.def(
      "download",
      [](const std::filesystem::path& model, const std::string& revision,
         std::optional<decltype(HubOptions::on_progress)> on_progress) {
        return download(model.string(), {revision, std::move(on_progress).value_or(nullptr)});
      },
      "model"_a, nb::kw_only(), "revision"_a = "main", "on_progress"_a = none, WithoutGil(),
      "Brings a model into the hub's cache, and gives its folder or its GGUF file. `on_progress` "
      "receives a file's name, the bytes that it has and the bytes that it needs.");
}

}  // namespace wick::python
