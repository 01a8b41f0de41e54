# find_package(spidercube) gives these targets:
#   spidercube::spidercube  the tables for C and C++
#   spidercube::static      the same as a static library
#   spidercube::fortran     the Fortran module, if it was built
#   spidercube::tracker     the tracker for C and C++, which needs no MPI
if(TARGET spidercube::spidercube)
    return()
endif()
get_filename_component(_spidercube "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

function(_spidercube_import name kind file needs)
    add_library(spidercube::${name} ${kind} IMPORTED)
    set_target_properties(spidercube::${name} PROPERTIES
        IMPORTED_LOCATION "${_spidercube}/lib/${file}"
        INTERFACE_INCLUDE_DIRECTORIES "${_spidercube}/include"
        INTERFACE_LINK_LIBRARIES "${needs}")
    if(CMAKE_CXX_COMPILER_LOADED)
        set_target_properties(spidercube::${name} PROPERTIES INTERFACE_COMPILE_FEATURES cxx_std_17)
    endif()
endfunction()

_spidercube_import(spidercube SHARED libspidercube.so.0 "")
_spidercube_import(static STATIC libspidercube.a "@NEEDED@;m;dl;pthread")
_spidercube_import(tracker SHARED libspidercube_tracker.so.0 "")
if(EXISTS "${_spidercube}/lib/libspidercube_fortran.a")
    _spidercube_import(fortran STATIC libspidercube_fortran.a spidercube::spidercube)
endif()
unset(_spidercube)
