#pragma once

#include "text/jinja/value.h"

namespace wick::jinja {

/// `value.name`: a method first, else an item. What is missing is undefined.
Value get_attribute(const Value& value, const Value& name);

/// `value[key]`: an item first, else a method.
Value get_item(const Value& value, const Value& key);

/// `value[start:stop:step]`, with None for the parts left out.
Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step = {});

}  // namespace wick::jinja
