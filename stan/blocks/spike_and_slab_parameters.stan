real<lower=0> size;                          // an edge's typical partial correlation
real<lower=0> size_spread;                   // the slab's standard deviation, over size
real<lower=0, upper=1> positive;             // the share of edges that are positive
real<lower=0, upper=0.3> spike;              // the spike's standard deviation, over size
