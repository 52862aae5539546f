/* The standard library's templates would be exported too, despite hidden visibility. */
{
  global:
    streampool_*;
    _ZN10streampool*;
    _ZNK10streampool*;
    _ZT[ISV]N10streampool*;
  local:
    *;
};
