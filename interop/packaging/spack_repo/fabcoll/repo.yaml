repo:
  namespace: fabcoll
  api: v2.2
