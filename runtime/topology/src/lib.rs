//! The sequenced hypercube of Rishe, Tal and Li (1988), for any number of ranks.
