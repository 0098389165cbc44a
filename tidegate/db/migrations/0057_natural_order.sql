-- What lists of devices are sorted by. Each number is padded, so that gw-3 comes before gw-103.
CREATE FUNCTION tidegate.natural_order(name text) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT convert_to(regexp_replace(regexp_replace(lower(name), '[0-9]+', '00000000000\&', 'g'),
                                     '0*([0-9]{12})', '\1', 'g'), 'UTF8')
$$;
