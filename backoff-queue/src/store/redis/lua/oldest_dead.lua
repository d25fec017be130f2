-- ARGV: a limit. Returns ids.
return call('ZRANGE', dead, '-inf', '+inf', 'BYSCORE', 'LIMIT', 0, ARGV[1])
