# find_package(XSched) defines XSched::xsched, XSched::preempt, and XSched::halP and XSched::shimP for
# each platform P. All are the one library, in the prefix where this file lies.

function(_xsched_add_targets)
  get_filename_component(prefix "${CMAKE_CURRENT_LIST_FILE}" REALPATH)
  get_filename_component(prefix "${prefix}/../../../.." ABSOLUTE)
  set(library "${prefix}/lib/libxsched.so")
  set(names xsched preempt)
  foreach(platform @PLATFORMS@)
    list(APPEND names hal${platform} shim${platform})
  endforeach()

  foreach(name ${names})
    if(TARGET XSched::${name})
      continue()
    endif()
    add_library(XSched::${name} SHARED IMPORTED)
    set_target_properties(XSched::${name} PROPERTIES
      IMPORTED_LOCATION "${library}"
      IMPORTED_SONAME libxsched.so
      INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include")
    # A program may call nothing of a shim by name, and the linker must keep it all the same.
    if(name MATCHES "^shim")
      set_property(TARGET XSched::${name} PROPERTY INTERFACE_LINK_OPTIONS
        -Wl,--push-state,--no-as-needed "${library}" -Wl,--pop-state)
    endif()
  endforeach()
endfunction()

_xsched_add_targets()
