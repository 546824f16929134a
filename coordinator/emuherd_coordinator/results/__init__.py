"""Take in results, compare their replicas, and collect the accepted ones in `results.h5`."""
