#!/usr/bin/env bash
# usage: run.sh npy_header|written_matrix [SECONDS]
# Fuzzes one of the command's own parsers under ASan and UBSan, in build/fuzz. On Debian it needs
# clang-22 and libclang-rt-22-dev.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../../.."
parser=$1
folder=build/fuzz/$parser
mkdir -p "$folder/corpus"

if [[ $parser == npy_header ]]; then
  printf '\x93NUMPY\x01\x00\x3b\x00%s' \
    "{'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }"
else
  printf '[[1, -2.5e3; 1/9 nan]\n [0 .5; inf 4]] / 2'
fi >"$folder/corpus/seed"

clang++-22 -std=c++20 -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
  -D_GLIBCXX_ASSERTIONS -Iinclude -Isrc -Icli "tests/cli/fuzz/$parser.cpp" \
  "cli/formats/$parser.cpp" cli/elements.cpp src/core/view.cpp -lfmt -o "$folder/fuzzer"
cd "$folder"
./fuzzer -max_total_time="${2:-600}" -max_len=512 -timeout=5 corpus
