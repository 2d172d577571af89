#pragma once

#include "text/tokenizer/document.h"
#include "text/tokenizer/field.h"
#include "text/tokenizer/pipeline.h"

namespace wick::tokenization {

/// Builds what a tokenizer.json describes, apart from its padding and truncation.
Pipeline read_pipeline(Document document);

/// The stages that `field` stands for, with each Sequence replaced by those in its `list`.
std::vector<Field> flatten(const Field& field, std::string_view list);
/// Old files do not name their model, which then shows in its fields.
std::string model_type(const Field& model);
MetaspaceOptions read_metaspace(const Field& stage);

}  // namespace wick::tokenization
