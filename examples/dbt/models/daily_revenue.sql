-- Revenue for each day, in UTC, that every till has sent in full.
{{ config(materialized='table') }}

select day, count(*) as orders, sum(total) as revenue
from {{ ref('orders') }}
where
    -- A till that began with a copy of another's database has that one's orders too.
    _copied_from is null
    and day < (select (complete_through at time zone 'UTC')::date from {{ ref('as_of') }})
group by 1
