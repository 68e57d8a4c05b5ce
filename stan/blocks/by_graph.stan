// Graph g has the labels first[g]:last[g], and the pairs first_pair[g]:last_pair[g].
array[G] int count = zeros_int_array(G), first, last, first_pair, last_pair;
array[L] int place;                          // of each labelled pair, within its graph
for (i in 1:L) {
  count[graph[i]] += 1;
}
for (g in 1:G) {
  first[g] = g == 1 ? 1 : last[g - 1] + 1;
  last[g] = first[g] + count[g] - 1;
  first_pair[g] = g == 1 ? 1 : last_pair[g - 1] + 1;
  last_pair[g] = first_pair[g] + choose(nodes[g], 2) - 1;
}
for (i in 1:L) {
  place[i] = labelled[i] - first_pair[graph[i]] + 1;
}
