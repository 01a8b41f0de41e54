! spidercube's tables for Fortran 2018: `use spidercube`. docs/bindings.md is the manual.
!
! Calls name their table and column, and act for the role that the calling thread runs.
! An error ends the whole job with its message, unless the call has a `stat`.

#include "spidercube_c.inc"
#include "spidercube_base.inc"
#include "spidercube_job.inc"
#include "spidercube_tables.inc"
#include "spidercube_text.inc"

module spidercube_int8
#define NUMBER integer(c_int8_t)
#define KIND_CODE SPC_I8
#include "spidercube_numbers.inc"
end module

module spidercube_int16
#define NUMBER integer(c_int16_t)
#define KIND_CODE SPC_I16
#include "spidercube_numbers.inc"
end module

module spidercube_int32
#define NUMBER integer(c_int32_t)
#define KIND_CODE SPC_I32
#include "spidercube_numbers.inc"
end module

module spidercube_int64
#define NUMBER integer(c_int64_t)
#define KIND_CODE SPC_I64
#include "spidercube_numbers.inc"
end module

module spidercube_real32
#define NUMBER real(c_float)
#define KIND_CODE SPC_F32
#include "spidercube_numbers.inc"
end module

module spidercube_real64
#define NUMBER real(c_double)
#define KIND_CODE SPC_F64
#include "spidercube_numbers.inc"
end module

module spidercube
    use spidercube_c, only: SPC_OK, SPC_ENDED, SPC_NOT_YET, SPC_STOPPING, SPC_ERROR_ARGUMENT, SPC_ERROR_NAME, &
                            SPC_ERROR_TYPE, SPC_ERROR_STATE, SPC_ERROR_CLOSED, SPC_ERROR_DEADLOCK, &
                            SPC_ERROR_FILE, SPC_ERROR_INTERNAL
    use spidercube_base, only: spc_batch
    use spidercube_job
    use spidercube_tables
    use spidercube_text
    use spidercube_int8
    use spidercube_int16
    use spidercube_int32
    use spidercube_int64
    use spidercube_real32
    use spidercube_real64
    implicit none
end module
