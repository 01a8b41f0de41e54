! Numbers of each kind, as scalars and as arrays of up to three dimensions.

#define KIND_CODE SPC_I8
module spidercube_int8_0
#define NUMBERS integer(c_int8_t)
#include "spidercube_numbers.inc"
end module
module spidercube_int8_1
#define NUMBERS integer(c_int8_t), contiguous, dimension(:)
#include "spidercube_numbers.inc"
end module
module spidercube_int8_2
#define NUMBERS integer(c_int8_t), contiguous, dimension(:, :)
#include "spidercube_numbers.inc"
end module
module spidercube_int8_3
#define NUMBERS integer(c_int8_t), contiguous, dimension(:, :, :)
#include "spidercube_numbers.inc"
end module
#undef KIND_CODE

#define KIND_CODE SPC_I16
module spidercube_int16_0
#define NUMBERS integer(c_int16_t)
#include "spidercube_numbers.inc"
end module
module spidercube_int16_1
#define NUMBERS integer(c_int16_t), contiguous, dimension(:)
#include "spidercube_numbers.inc"
end module
module spidercube_int16_2
#define NUMBERS integer(c_int16_t), contiguous, dimension(:, :)
#include "spidercube_numbers.inc"
end module
module spidercube_int16_3
#define NUMBERS integer(c_int16_t), contiguous, dimension(:, :, :)
#include "spidercube_numbers.inc"
end module
#undef KIND_CODE

#define KIND_CODE SPC_I32
module spidercube_int32_0
#define NUMBERS integer(c_int32_t)
#include "spidercube_numbers.inc"
end module
module spidercube_int32_1
#define NUMBERS integer(c_int32_t), contiguous, dimension(:)
#include "spidercube_numbers.inc"
end module
module spidercube_int32_2
#define NUMBERS integer(c_int32_t), contiguous, dimension(:, :)
#include "spidercube_numbers.inc"
end module
module spidercube_int32_3
#define NUMBERS integer(c_int32_t), contiguous, dimension(:, :, :)
#include "spidercube_numbers.inc"
end module
#undef KIND_CODE

#define KIND_CODE SPC_I64
module spidercube_int64_0
#define NUMBERS integer(c_int64_t)
#include "spidercube_numbers.inc"
end module
module spidercube_int64_1
#define NUMBERS integer(c_int64_t), contiguous, dimension(:)
#include "spidercube_numbers.inc"
end module
module spidercube_int64_2
#define NUMBERS integer(c_int64_t), contiguous, dimension(:, :)
#include "spidercube_numbers.inc"
end module
module spidercube_int64_3
#define NUMBERS integer(c_int64_t), contiguous, dimension(:, :, :)
#include "spidercube_numbers.inc"
end module
#undef KIND_CODE

#define KIND_CODE SPC_F32
module spidercube_real32_0
#define NUMBERS real(c_float)
#include "spidercube_numbers.inc"
end module
module spidercube_real32_1
#define NUMBERS real(c_float), contiguous, dimension(:)
#include "spidercube_numbers.inc"
end module
module spidercube_real32_2
#define NUMBERS real(c_float), contiguous, dimension(:, :)
#include "spidercube_numbers.inc"
end module
module spidercube_real32_3
#define NUMBERS real(c_float), contiguous, dimension(:, :, :)
#include "spidercube_numbers.inc"
end module
#undef KIND_CODE

#define KIND_CODE SPC_F64
module spidercube_real64_0
#define NUMBERS real(c_double)
#include "spidercube_numbers.inc"
end module
module spidercube_real64_1
#define NUMBERS real(c_double), contiguous, dimension(:)
#include "spidercube_numbers.inc"
end module
module spidercube_real64_2
#define NUMBERS real(c_double), contiguous, dimension(:, :)
#include "spidercube_numbers.inc"
end module
module spidercube_real64_3
#define NUMBERS real(c_double), contiguous, dimension(:, :, :)
#include "spidercube_numbers.inc"
end module
#undef KIND_CODE

module spidercube_numbers
    use spidercube_int8_0; use spidercube_int8_1; use spidercube_int8_2; use spidercube_int8_3
    use spidercube_int16_0; use spidercube_int16_1; use spidercube_int16_2; use spidercube_int16_3
    use spidercube_int32_0; use spidercube_int32_1; use spidercube_int32_2; use spidercube_int32_3
    use spidercube_int64_0; use spidercube_int64_1; use spidercube_int64_2; use spidercube_int64_3
    use spidercube_real32_0; use spidercube_real32_1; use spidercube_real32_2; use spidercube_real32_3
    use spidercube_real64_0; use spidercube_real64_1; use spidercube_real64_2; use spidercube_real64_3
    implicit none
end module
