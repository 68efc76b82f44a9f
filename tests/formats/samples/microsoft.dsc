diagnostic network "A sample"
properties { type position = array of real, "where; and how"; }
node A { name: "The first"; type: discrete[2] = { "a0", "a1" }; position = (1, 2); }
node B { type: discrete[3] = { "b0", "b1", "b2" }; }
node C { type: discrete[2] = { "c0", "c1" }; }
probability(A) { 0.25, 0.75; }
probability(B) { 0.2, 0.3, 0.5; }
probability(C | A, B)
{
  (1, 0): 0.4, 0.6;
  (0, 0): 0.1, 0.9;
  (0, 1): 0.2, 0.8;
  (0, 2): 0.3, 0.7;
  (1, 2): 0.6, 0.4;
  default: 0.45, 0.55;
}
