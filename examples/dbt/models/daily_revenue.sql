-- Revenue for each day, in UTC, that every till has sent in full.
--
-- It is built whole each time, so it also follows amendments, erasures and restores.
{{ config(materialized='table') }}

select
    sold_at::date as day,
    count(*) as orders,
    sum(total::numeric) as revenue
from {{ source('tidegate', 'orders__all') }}
where
    -- A till that began with a copy of another's database has that one's orders too.
    _copied_from is null
    -- One statement has one snapshot, so the gate and the rows agree.
    and sold_at::date < (
        select (complete_through at time zone 'UTC')::date from {{ source('tidegate', '_source') }}
    )
group by 1
