# Finds a build dependency, or stops with the name of the package that provides it.
macro(tilewise_require package debian_package)
  find_package(${package} ${ARGN} QUIET)
  if(NOT ${package}_FOUND)
    message(FATAL_ERROR "tilewise needs ${package}. On Debian or Ubuntu: apt install ${debian_package}")
  endif()
endmacro()

find_package(Threads REQUIRED)
tilewise_require(fmt libfmt-dev)
tilewise_require(hwy libhwy-dev)
tilewise_require(TBB libtbb-dev 2021.1)
