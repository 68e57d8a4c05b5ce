int<lower=1> G;                              // graphs
array[G] int<lower=2> nodes;                 // of each graph
int<lower=1> P;                              // pairs, graph after graph
vector[P] distance;

int<lower=1, upper=P> L;                     // pairs with a known label
array[L] int<lower=1, upper=P> labelled;     // which those are, ascending
array[L] int<lower=1, upper=G> graph;        // the graph of each
int<lower=2> node_count;                     // nodes of one name count once, in all the graphs
array[L] int<lower=1, upper=node_count> first_node, second_node;
array[L] int<lower=0, upper=1> label;
int<lower=0> J;                              // covariates; none in the paper's model
matrix[L, J] x;                              // standardised

int<lower=1> depth;                          // layers of the network
int<lower=0, upper=1> accelerated;
