//! Whole jobs under mpirun and Slurm: reconstruction, and durable work of other kinds.

mod alignment;
mod bad_rows;
mod caches;
mod calibration;
mod disks;
mod doctor;
mod growth;
mod hit_lists;
mod inputs;
mod kills;
mod merge;
mod online;
mod outside_events;
mod physics;
mod raw_files;
mod reconstruct;
mod resume;
mod slurm;
mod sums;
mod support;
