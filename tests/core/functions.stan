// Calls each Stan function alone, so that test_stan_functions.py can check it.
functions {
  #include functions/dpg.stan
  #include functions/table.stan
  #include functions/charts.stan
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
  int L;
  matrix[L, 2] weight;
  int B;
  array[B] int bin_size;
  vector[4] u;
  vector[2] unit;
  matrix[5, 4] spine;
  array[2] vector[4] centre;
  array[2] matrix[4, 4] scale;
  vector[2] mass;
}
transformed data {
  matrix[B, 6] binned = bin_moments(weight, bin_size);
}
generated quantities {
  vector[P] plain = dpg(theta, distance, nodes, depth, 0);
  vector[P] accelerated = dpg(theta, distance, nodes, depth, 1);
  vector[2] roots = [positive_root(9, 1e12), positive_root(9, -1e12)]';
  vector[5] interpolated;
  vector[5] wall;
  matrix[B, 6] moments = binned;
  real normaliser = binned_log_normaliser(binned, to_vector(bin_size), [12, 28]', 4);
  vector[4] point = head(constrain(u, unit, knots, spine), 4);
  real log_jacobian = constrain(u, unit, knots, spine)[5];
  vector[2] chart_weight;
  for (i in 1:5) {
    int k = find_interval(probes[i], knots);
    interpolated[i] = dot_product(knot_shares(probes[i], knots, k), square(knots[k:(k + 1)]));
    wall[i] = beyond_knots(log(probes[i]), knots);
  }
  for (m in 1:2) {
    chart_weight[m] = chart_log_weight(u, m, centre, scale, mass);
  }
}
