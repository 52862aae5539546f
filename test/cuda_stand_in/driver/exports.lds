{
  global:
    cuGetProcAddress_v2;
  local:
    *;
};
