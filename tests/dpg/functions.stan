// Calls each Stan function alone, so that test_stan_functions.py can check it.
functions {
  #include functions/dpg.stan
  #include functions/table.stan
  #include functions/priors.stan
  #include functions/bins.stan
  #include functions/coordinates.stan
}
data {
  int G;
  array[G] int nodes;
  int P;
  vector[P] distance;
  real theta;
  int depth;
  vector[4] knots;
  vector[5] probes;
  int B;
  vector[B] bin_size;
  array[2] vector[B + 1] mean_weight, mean_x;
  array[2] vector[B] weight_variance;
  array[1] vector[B] weight_with_next;
  array[2, 2] vector[B] weight_with_x, x_with_x;
  vector[4] u;
  vector[2] unit;
  matrix[5, 4] path;
  array[2] vector[4] centre;
  array[2] matrix[4, 4] scale;
  vector[2] mass;
}
transformed data {
  array[2, 10] int upper_at = upper_triangle(4);
  matrix[B, 10] covariances = packed_covariances(weight_variance, weight_with_next[1],
                                                 weight_with_x, x_with_x, upper_at);
  array[P] int every = linspaced_int_array(P, 1, P);
  matrix[P, 4] table = dpg_table(knots, distance, nodes, depth, 0, every);
}
generated quantities {
  vector[P] plain = dpg(theta, distance, nodes, depth, 0);
  vector[P] accelerated = dpg(theta, distance, nodes, depth, 1);
  vector[2] roots = [positive_root(9, 1e12), positive_root(9, -1e12)]';
  array[5] vector[P] from_table;
  matrix[B, 10] packed = covariances;
  vector[B + 1] centre_odds = 12 * mean_weight[1] + 28 * mean_weight[2] - 4 + mean_x[1] - mean_x[2];
  vector[4] slope = [12, 28, 1, -1]';
  real normaliser = binned_log_normaliser(
      centre_odds[:B], covariances * (slope[upper_at[1]] .* slope[upper_at[2]]), bin_size);
  vector[3] priors = [generalized_gamma_lpdf(theta | 1, 0.7, 0),
                      generalized_gamma_lpdf(theta | 1, 0.7, 0.7),
                      generalized_gamma_lpdf(theta | 1, 1.2, 0.4)]';
  vector[4] point = head(constrain(u, unit, knots, path), 4);
  real log_jacobian = constrain(u, unit, knots, path)[5];
  vector[2] component_weight;
  for (i in 1:5) {
    from_table[i] = dpg_weights(probes[i], table, knots, 1, distance, nodes, depth, 0, every);
  }
  for (m in 1:2) {
    component_weight[m] = component_log_weight(u, m, centre, scale, mass);
  }
}
