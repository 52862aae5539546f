/* The standard library's templates would be exported too, despite hidden visibility. */
STREAMPOOL_1.0 {
  global:
    streampool_*;
    _ZN10streampool*;
    _ZNK10streampool*;
    _ZT[ISV]N10streampool*;
  local:
    *;
};
