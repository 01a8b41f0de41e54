//! Counts the primes below a million on any number of ranks: `mpirun -n 8 farm farm.toml`.

use spidercube::{ALL, Job, Layout, Row};

#[derive(Row)]
struct Task {
    start: u64,
}

fn main() -> std::process::ExitCode {
    spidercube::launch(|world| {
        let mut job = Job::new(Layout::from_file(std::env::args().nth(1).unwrap_or("farm.toml".into()))?);
        let (tasks, workers) = (job.table("tasks")?, job.group(["worker"])?);
        job.role("generator", |handle| {
            Ok(handle.insert_batch(tasks, (0..1000).map(|n| Task { start: n * 1000 }))?)
        });
        job.role("worker", |handle| {
            let mut primes = 0;
            while let Some(Task { start }) = handle.select_and_delete(tasks, ALL)? {
                primes += (start..start + 1000).filter(|&n| is_prime(n)).count() as u64;
            }
            let total = handle.sum(workers, &[primes])?[0];
            if handle.place_in_role().0 == 0 {
                println!("{total} primes");
            }
            Ok(())
        });
        job.run(world).map(drop)
    })
}

fn is_prime(n: u64) -> bool {
    n > 1 && (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor))
}
