//! Clusters, faults and a simulation for Oarlock's tests.
