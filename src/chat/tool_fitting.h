#pragma once

#include "chat/probes.h"

namespace wick {

/// A list of tools, with a plainer form for each that the template fails on. Only the prompt has
/// that form: calls are still read and enforced by the tool's own schema. Throws an error that
/// names the tool if no form will do.
jinja::Value fit_tools(const ProbedTemplate& chat_template, const jinja::Value& tools);

}  // namespace wick
