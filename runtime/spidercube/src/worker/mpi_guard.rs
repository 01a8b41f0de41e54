//! Keeps a worker from talking through its copy of the rank's MPI, which would hang or damage the rank's.
//!
//! In the template, each function that communicates is overwritten with a jump to a refusal. Local
//! ones, such as `MPI_Comm_rank` and `MPI_Wtime`, keep working.

#![expect(unsafe_code, reason = "functions that are looked up at run time")]

use std::ffi::{CString, c_int};
use std::fs::File;
use std::os::unix::fs::FileExt;

use super::process;
use crate::error::Failure;

/// Each has a form that does not wait too, such as `MPI_Isend`.
const EXCHANGES: &str = "send bsend ssend rsend recv sendrecv sendrecv_replace probe mprobe barrier bcast \
    gather gatherv scatter scatterv allgather allgatherv alltoall alltoallv alltoallw reduce allreduce \
    reduce_scatter reduce_scatter_block scan exscan neighbor_allgather neighbor_allgatherv neighbor_alltoall \
    neighbor_alltoallv neighbor_alltoallw";
const OTHERS: &str = "Init Init_thread Start Startall Wait Waitall Waitany Waitsome Test Testall Testany \
    Testsome Comm_dup Comm_idup Comm_dup_with_info Comm_create Comm_create_group Comm_split Comm_split_type \
    Comm_spawn Comm_connect Comm_accept Intercomm_create Intercomm_merge Cart_create Cart_sub Graph_create \
    Dist_graph_create Dist_graph_create_adjacent Win_create Win_allocate Win_allocate_shared Win_create_dynamic \
    Win_fence Win_lock Win_lock_all Win_post Win_start Put Get Rput Rget Accumulate Get_accumulate Fetch_and_op \
    Compare_and_swap File_open File_close File_set_view File_sync File_write_all File_read_all \
    File_write_at_all File_read_at_all File_write_ordered File_read_ordered";

/// Where the system does not let a process write its own code, there is no guard.
pub(super) fn install() {
    let Ok(memory) = File::options().write(true).open("/proc/self/mem") else { return };
    let divert = |function: &str, to: usize| {
        for name in [format!("MPI_{function}"), format!("PMPI_{function}"), format!("PMPI_{function}_c")] {
            let name = CString::new(name).expect("it has no NUL");
            // SAFETY: it only looks the name up.
            let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
            if !address.is_null() {
                let _ = memory.write_at(&jump(to), address as u64);
            }
        }
    };
    let forms = |name: &str| [name[..1].to_uppercase() + &name[1..], format!("I{name}")];
    let functions = EXCHANGES.split(' ').flat_map(forms).chain(OTHERS.split(' ').map(str::to_owned));
    functions.for_each(|function| divert(&function, refuse as extern "C" fn() -> ! as usize));
    divert("Abort", abort as extern "C" fn() -> ! as usize);
    // A task that exits runs the program's exit handlers.
    divert("Finalize", succeed as extern "C" fn() -> c_int as usize);
}

/// The machine code of a jump to `target`.
fn jump(target: usize) -> Vec<u8> {
    let target = target.to_le_bytes();
    match std::env::consts::ARCH {
        // movabs r11, target; jmp r11
        "x86_64" => [&[0x49, 0xbb], &target[..], &[0x41, 0xff, 0xe3]].concat(),
        // ldr x16, 8; br x16
        "aarch64" => [&0x5800_0050_u32.to_le_bytes(), &0xd61f_0200_u32.to_le_bytes(), &target[..]].concat(),
        _ => Vec::new(),
    }
}

extern "C" fn refuse() -> ! {
    process::give_up(&Failure::bad_input(
        "a role that takes durable tasks runs in a worker process, where MPI cannot be called; \
         give the role `processes = 0` in the layout, which keeps it a thread of its rank",
    ))
}

extern "C" fn abort() -> ! {
    process::end(Err(Failure::new("it called MPI_Abort")))
}

extern "C" fn succeed() -> c_int {
    0
}
