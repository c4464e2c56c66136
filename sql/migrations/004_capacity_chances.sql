create table capacity_chances (
    job varchar not null,
    metric varchar not null,
    location varchar not null,
    location_name varchar not null,
    as_of date not null,
    first_date date not null,
    last_date date not null,
    probability_ever_full double not null,
    was_full boolean,
    as_of_time timestamptz,
    first_time timestamptz,
    last_time timestamptz
);

-- The checksum of the inputs from which each derived table was last computed.
create table internal.derivations (name varchar not null, checksum varchar not null);
