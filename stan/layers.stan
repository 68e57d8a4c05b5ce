// The layers of functions/dpg.stan at the knots of a table, run once for all the chains.
//
// Only the pairs that can have weight in some layer are listed. Each knot is a "draw" for
// generate_quantities, so that the cores can share them.
functions {
  #include functions/dpg.stan

  vector listed_degrees(vector lambda, vector cost, array[] int last, array[] int partner) {
    vector[rows(lambda)] half = 0.5 * lambda;
    vector[rows(lambda)] degree = zeros_vector(rows(lambda));
    int first = 1;
    for (i in 1:rows(lambda)) {
      real own_half = half[i], own_degree = degree[i];
      for (p in first:last[i]) {
        int j = partner[p];
        real slack = own_half + half[j] - cost[p];
        real weight = 0.5 * (slack + abs(slack));   // max(0, slack), without a branch
        own_degree += weight;
        degree[j] += weight;
      }
      degree[i] = own_degree;
      first = last[i] + 1;
    }
    return degree;
  }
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
  vector[N] lambda = start;
  {
    vector[P] cost = theta * distance;
    vector[N] lookahead = start;
    real momentum = 1;
    for (layer in 1:steps) {
      vector[N] previous = lambda, degree = listed_degrees(lookahead, cost, last, partner);
      real earlier = momentum;
      for (i in 1:N) {
        lambda[i] = positive_root(others[i], degree[i] - others[i] * lookahead[i]);
      }
      // At a fixed point, further layers change nothing.
      if (max((abs(lambda - previous) + abs(lambda - lookahead)) ./ lambda) < 1e-13) {
        break;
      }
      momentum = (1 + sqrt(1 + 4 * square(earlier))) / 2;
      lookahead = lambda + accelerated * (earlier - 1) / momentum * (lambda - previous);
    }
  }
}
