#pragma once

#include "text/tokenizer/document.h"
#include "text/tokenizer/pipeline.h"

namespace wick::tokenization {

/// Builds what a tokenizer.json describes, apart from its padding and truncation.
Pipeline read_pipeline(Document document);

}  // namespace wick::tokenization
