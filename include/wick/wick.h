#pragma once

#include "wick/attention.h"
#include "wick/chat.h"
#include "wick/device.h"
#include "wick/dtype.h"
#include "wick/error.h"
#include "wick/generator.h"
#include "wick/hub.h"
#include "wick/ops.h"
#include "wick/safetensors.h"
#include "wick/shape.h"
#include "wick/tensor.h"
#include "wick/tokenizer.h"
