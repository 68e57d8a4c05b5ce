// The layers of functions/dpg.stan at the knots of a table, run once for all the chains.
//
// Only the pairs that can have weight in some layer are listed. Each knot is a "draw" for
// generate_quantities, so that the cores can share them.
functions {
  #include functions/dpg.stan
}
data {
  int<lower=2> N;                              // nodes, numbered across the graphs
  array[N] int<lower=1> others;                // in each node's graph
  int<lower=0> P;                              // listed pairs, in order of their lower node
  array[N] int<lower=0, upper=P> last;         // each node's last pair
  array[P] int<lower=1, upper=N> partner;      // each pair's higher node
  vector[P] distance;
  int<lower=0> steps;                          // layers after the start
  int<lower=0, upper=1> accelerated;
}
parameters {
  real theta;
  vector[N] start;
}
generated quantities {
  vector[N] lambda = run_layers(start, theta * distance, others, last, partner, steps, accelerated);
}
