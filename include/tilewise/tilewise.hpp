// The whole public API of tilewise.
#pragma once

#include "tilewise/adjoint.hpp"     // IWYU pragma: export
#include "tilewise/array.hpp"       // IWYU pragma: export
#include "tilewise/context.hpp"     // IWYU pragma: export
#include "tilewise/enums.hpp"       // IWYU pragma: export
#include "tilewise/error.hpp"       // IWYU pragma: export
#include "tilewise/motion.hpp"      // IWYU pragma: export
#include "tilewise/operations.hpp"  // IWYU pragma: export
#include "tilewise/options.hpp"     // IWYU pragma: export
#include "tilewise/runtime.hpp"     // IWYU pragma: export
#include "tilewise/signature.hpp"   // IWYU pragma: export
#include "tilewise/view.hpp"        // IWYU pragma: export
