#pragma once

/* The library is built with hidden visibility: this marks what it offers. */
#define STREAMPOOL_API __attribute__((visibility("default")))
