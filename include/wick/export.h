#pragma once

// Marks what the shared library exports. It has no data, so Windows needs no dllimport.
#if !defined(_WIN32)
#define WICK_API __attribute__((visibility("default")))
#elif defined(WICK_BUILDING_DLL)
#define WICK_API __declspec(dllexport)
#else
#define WICK_API
#endif
