! spidercube's tables for Fortran 2018: `use spidercube`. docs/bindings.md is the manual.
!
! Calls name their table and column, and act for the role that the calling thread runs.
! An error ends the whole job with its message, unless the call has a `stat`.

#include "spidercube_c.inc"
#include "spidercube_base.inc"
#include "spidercube_job.inc"
#include "spidercube_tables.inc"
#include "spidercube_text.inc"
#include "spidercube_kinds.inc"

module spidercube
    use spidercube_c, only: SPC_OK, SPC_ENDED, SPC_NOT_YET, SPC_STOPPING, SPC_ERROR_ARGUMENT, SPC_ERROR_NAME, &
                            SPC_ERROR_TYPE, SPC_ERROR_STATE, SPC_ERROR_CLOSED, SPC_ERROR_DEADLOCK, &
                            SPC_ERROR_FILE, SPC_ERROR_INTERNAL
    use spidercube_base, only: spc_batch
    use spidercube_job
    use spidercube_tables
    use spidercube_text
    use spidercube_numbers
    implicit none
end module
