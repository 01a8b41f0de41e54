//! Counts the primes below a million, with no layout file.

use std::process::ExitCode;

use spidercube::Failure;

fn is_prime(number: u64) -> bool {
    number > 1 && (2..=number.isqrt()).all(|divisor| !number.is_multiple_of(divisor))
}

fn main() -> ExitCode {
    spidercube::launch(|world| {
        let count =
            |block: u64| Ok((block * 1000..(block + 1) * 1000).filter(|&number| is_prime(number)).count());
        let counts = spidercube_map::map(world, 0..1000, Some("counts.h5".as_ref()), count)?;
        if world.rank() == 0 {
            println!("{} primes", counts.into_iter().sum::<Result<usize, _>>().map_err(Failure::new)?);
        }
        Ok(())
    })
}
