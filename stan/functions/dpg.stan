// The unrolled dual proximal gradient (DPG) network.
//
// A graph of N nodes has one value per pair, in the order (1,2), (1,3), ..., (N-1,N).
// A pair's cost is theta times its distance. A node's dual variable is lambda.

/**
 * The positive root x of n x^2 + d x = 1, written so that neither sign of d loses digits.
 */
real positive_root(int n, real d) {
  real root = sqrt(square(d) + 4 * n);
  return d > 0 ? 2 / (root + d) : (root - d) / (2 * n);
}

/**
 * The edge weights a_ij = max(0, (lambda_i + lambda_j) / 2 - cost_ij).
 */
vector edge_weights(vector lambda, vector cost) {
  int N = rows(lambda);
  vector[rows(cost)] weight;
  int p = 0;
  for (i in 1:(N - 1)) {
    for (j in (i + 1):N) {
      p += 1;
      weight[p] = fmax(0, 0.5 * (lambda[i] + lambda[j]) - cost[p]);
    }
  }
  return weight;
}

/**
 * Each node's sum of edge_weights(lambda, cost). Nearly all the time goes here,
 * so the weights are not stored and pruned pairs are skipped.
 */
vector node_degrees(vector lambda, vector cost) {
  int N = rows(lambda);
  vector[N] half = 0.5 * lambda;
  vector[N] degree = zeros_vector(N);
  int p = 0;
  for (i in 1:(N - 1)) {
    real own_half = half[i];
    real own_degree = degree[i];
    for (j in (i + 1):N) {
      real level = own_half + half[j];
      p += 1;
      if (level > cost[p]) {
        real weight = level - cost[p];
        own_degree += weight;
        degree[j] += weight;
      }
    }
    degree[i] = own_degree;
  }
  return degree;
}

/**
 * One layer: the next duals, from the current duals and degrees.
 */
vector dual_step(vector lambda, vector degree) {
  int N = rows(lambda);
  vector[N] next;
  for (i in 1:N) {
    next[i] = positive_root(N - 1, degree[i] - (N - 1) * lambda[i]);
  }
  return next;
}

/**
 * Each node's dual as if its neighbours had the same one: the root of
 * sum_j max(0, x - cost_ij) = 1 / x. It is the least, over k, of the root
 * with the node's k cheapest pairs switched on.
 */
vector local_start(int N, vector cost) {
  vector[N] lambda = rep_vector(positive_infinity(), N);
  for (i in 1:N) {
    vector[N - 1] own;
    for (j in 1:(N - 1)) {
      int low = min(i, j);
      int high = j < i ? i : j + 1;
      own[j] = cost[((low - 1) * (2 * N - low)) %/% 2 + high - low];
    }
    own = cumulative_sum(sort_asc(own));
    for (k in 1:(N - 1)) {
      lambda[i] = fmin(lambda[i], positive_root(k, -own[k]));
    }
  }
  return lambda;
}

/**
 * One graph's duals after `depth` layers.
 *
 * Plain layers start from the published weights 0.5 and duals 17.
 * Accelerated layers start from local_start() and add FISTA's momentum.
 */
vector unroll(int N, vector cost, int depth, int accelerated) {
  vector[N] lambda;
  if (accelerated) {
    vector[N] lookahead = local_start(N, cost);
    real momentum = 1;
    lambda = lookahead;
    for (layer in 1:depth) {
      vector[N] previous = lambda;
      real last = momentum;
      lambda = dual_step(lookahead, node_degrees(lookahead, cost));
      momentum = (1 + sqrt(1 + 4 * square(last))) / 2;
      lookahead = lambda + (last - 1) / momentum * (lambda - previous);
    }
  } else {
    lambda = dual_step(rep_vector(17, N), rep_vector(0.5 * (N - 1), N));
    for (layer in 2:depth) {
      lambda = dual_step(lambda, node_degrees(lambda, cost));
    }
  }
  return lambda;
}

/**
 * The network's output, Gamma_theta(distance), for graphs laid end to end.
 *
 * @param nodes The size of each graph
 * @return One edge weight per pair
 */
vector dpg(real theta, vector distance, array[] int nodes, int depth, int accelerated) {
  vector[rows(distance)] weight;
  int first = 1;
  for (N in nodes) {
    int pairs = (N * (N - 1)) %/% 2;
    vector[pairs] cost = theta * segment(distance, first, pairs);
    weight[first:(first + pairs - 1)] = edge_weights(unroll(N, cost, depth, accelerated), cost);
    first += pairs;
  }
  return weight;
}
