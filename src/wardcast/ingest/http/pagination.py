"""Fetch all pages of an API: Socrata, CKAN, or any that links to its next page."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import parse_qsl, quote, unquote, urlencode, urljoin, urlsplit

from wardcast.core.errors import SourceError
from wardcast.core.secrets import CREDENTIAL
from wardcast.ingest.http.client import DownloadClient, ResponseMetadata
from wardcast.ingest.http.pages import Page

SOCRATA_PATH = re.compile(r"/(resource|api/id)/\w{4}-\w{4}(\.(csv|json))?$")
# Socrata's default page size, and the largest that every version of Socrata and CKAN allows.
SOCRATA_DEFAULT_ROWS, SOCRATA_ROWS, CKAN_ROWS = 1000, 50_000, 32_000
SOCRATA_MODIFIED_HEADER = "X-SODA2-Truth-Last-Modified"
EXPORT_HINT = "use the URL of a full export, or request more rows"


def fetch_pages(client: DownloadClient, conditions: Mapping[str, str]) -> list[Page] | None:
    """Fetch every page of `client.url`. Return None if `conditions` show a file to be unchanged."""
    if SOCRATA_PATH.search(urlsplit(client.url).path) and "$query" not in _parse_query(client.url):
        return _collect_pages(_paginate_socrata(client))
    response = client.fetch_url(client.url, conditions)
    if response.is_unchanged:
        if not may_be_paged(response):
            return None
        response = client.fetch_url(client.url)
    first = Page(response, client.body.read_bytes())
    if not first.has_rows and not response.next_link:
        return [first]
    if _is_truncated_by_socrata(first, client.url):
        return _collect_pages(_paginate_socrata(client))
    if first.records is not None and urlsplit(response.url).path.endswith("/datastore_search"):
        return _collect_pages(_paginate_ckan(client, first))
    return _collect_pages(_paginate_links(client, first))


def may_be_paged(response: ResponseMetadata) -> bool:
    """Return whether `response` has the headers of a paginated API, whose ETag covers one page."""
    has_page_links = re.search(r'rel="?(next|first|last)', response.headers.get("Link", ""))
    return bool(has_page_links) or _has_header(response, "x-soda2-", "x-total")


def _collect_pages(paginator: Iterator[Page]) -> list[Page]:
    pages: list[Page] = []
    seen: set[bytes] = set()
    try:
        for page in paginator:
            if pages and not page.has_rows:
                raise SourceError("it is not a table like page 1", hint="run again later")
            rows = page.body if page.records is None else repr(page.records).encode()
            if rows in seen and page.row_count:
                raise _make_incomplete_error("it repeats an earlier page")
            seen.add(rows)
            pages.append(page)
    except SourceError as error:
        if pages:
            error.message = t"page {len(pages) + 1}: {error.message}"
        raise
    return pages


def _is_truncated_by_socrata(page: Page, url: str) -> bool:
    """Full exports have the X-Socrata headers too, but are not truncated at 1,000 rows."""
    if not _has_header(page.response, "x-soda2-", "x-socrata-") or page.response.next_link:
        return False
    query = _parse_query(url)
    if "$query" in query:
        if page.row_count == SOCRATA_DEFAULT_ROWS and not re.search(
            r"(?i)\blimit\b", query["$query"]
        ):
            raise _make_incomplete_error("Socrata limits a $query without LIMIT to 1,000 rows")
        return False
    if _has_header(page.response, "x-soda2-"):
        return page.row_count <= SOCRATA_DEFAULT_ROWS or "$limit" in query
    return page.row_count == SOCRATA_DEFAULT_ROWS


def _paginate_socrata(client: DownloadClient) -> Iterator[Page]:
    """Stop only at an empty page, since a server may return fewer rows than requested."""
    query = _parse_query(client.url)
    start, limit = _parse_integer(query, "$offset") or 0, _parse_integer(query, "$limit")
    if limit == 0:
        raise SourceError("$limit=0 requests no rows", setting="url", hint="remove it")
    # Without a total order, pages may overlap and omit rows.
    distinct = re.match(r"(?i)\s*distinct\s+(.*)", query.get("$select", ""))
    unique = query.get("$group") or (
        re.sub(r"(?i)\s+as\s+\w+", "", distinct[1]) if distinct else ""
    )
    user_order = query.get("$order", "")
    order = (
        user_order if ":id" in user_order else ",".join(filter(None, [user_order, unique or ":id"]))
    )
    count, first = 0, None
    while limit is None or count < limit:
        size = SOCRATA_ROWS if limit is None else min(SOCRATA_ROWS, limit - count)
        parameters = {"$order": order, "$limit": size, "$offset": start + count}
        page = _fetch_page(client, _set_query(client.url, parameters))
        # A static mirror ignores the query. A multiple of the default page size suggests a saved
        # first page.
        if first and page.body == first.body and first.row_count % SOCRATA_DEFAULT_ROWS:
            return
        modified = page.response.headers.get(SOCRATA_MODIFIED_HEADER)
        if first and modified and modified != first.response.headers.get(SOCRATA_MODIFIED_HEADER):
            raise SourceError("the table was changed while its pages were read", hint="run again")
        yield page
        if not page.has_rows or not page.row_count:
            return
        count, first = count + page.row_count, first or page


def _paginate_ckan(client: DownloadClient, first: Page) -> Iterator[Page]:
    """Treat a `limit` in the URL as the page size, since all of CKAN's examples have one."""
    query = _parse_query(client.url)
    offset, size = _parse_integer(query, "offset") or 0, _parse_integer(query, "limit") or CKAN_ROWS
    order: dict[str, str] = {}
    # Without a total order, pages may overlap and omit rows. Distinct rows have no `_id`.
    if (sort := query.get("sort")) and not re.search(r"(?<!\w)_id\b", sort):
        is_distinct = query.get("distinct", "").lower() == "true"
        sorted_names = re.sub(r'(?i)"|\s+(?:asc|desc|nulls \w+)\b', "", sort).split(",")
        fields = query.get("fields", "").split(",") if is_distinct else ["_id"]
        keys = [name for name in fields if name and name not in map(str.strip, sorted_names)]
        if keys:
            order = {"sort": ",".join([sort, *keys])}
            first = _fetch_page(client, _set_query(client.url, order))
    page, total = first, None if first.metadata.get("totalwasestimated") else first.total_rows
    yield page
    while page.row_count and (total is None or offset + page.row_count < total):
        offset += page.row_count
        parameters = {"limit": size, "offset": offset, **order}
        page = _fetch_page(client, _set_query(client.url, parameters))
        if total is not None and page.has_rows and (page.total_rows != total or not page.row_count):
            raise SourceError(f"the table no longer has {total:,} rows", hint="run again")
        yield page


def _paginate_links(client: DownloadClient, first: Page) -> Iterator[Page]:
    page, page_count, row_count = first, 1, 0
    visited = {client.url}
    if not first.has_rows:
        raise _make_incomplete_error("it has further pages, which are not CSV or JSON")
    while page.next_link and page.row_count:
        yield page
        url = _resolve_link(client, urljoin(page.response.url, page.next_link))
        if url in visited:
            raise _make_incomplete_error("it links to an earlier page")
        visited.add(url)
        page_count, row_count, page = (
            page_count + 1,
            row_count + page.row_count,
            _fetch_page(client, url),
        )
    if page.has_rows:
        if first.total_rows and row_count + page.row_count < first.total_rows:
            received = f"{row_count + page.row_count:,} of {first.total_rows:,} rows"
            raise _make_incomplete_error(f"it has {received}, and no link to the rest")
        if page_count < first.page_count or (page.has_more and page.row_count):
            raise _make_incomplete_error("the response reports more rows, but has no link to them")
    yield page


def _resolve_link(client: DownloadClient, link: str) -> str:
    """Add the first URL's credential parameters to a same-origin `link`, which often omits them."""
    if client.is_cross_origin(link):
        if any(secret in link for secret in client.secrets.high_entropy):
            raise SourceError("its link would send a credential to another host", setting="url")
        return link
    keys = {
        name: value for name, value in _parse_query(client.url).items() if CREDENTIAL.search(name)
    }
    return _set_query(link, {name: keys[name] for name in keys if name not in _parse_query(link)})


def _fetch_page(client: DownloadClient, url: str) -> Page:
    return Page(client.fetch_url(url), client.body.read_bytes())


def _make_incomplete_error(reason: str) -> SourceError:
    message = f"{reason}, so the table is incomplete"
    return SourceError(message, code="incomplete_table", setting="url", hint=EXPORT_HINT)


def _has_header(response: ResponseMetadata, *prefixes: str) -> bool:
    return any(name.lower().startswith(prefixes) for name in response.headers)


def _parse_query(url: str) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(url).query))


def _parse_integer(query: Mapping[str, str], name: str) -> int | None:
    if name in query and not query[name].isdecimal():
        raise SourceError(f"{name} in the URL must be a non-negative integer", setting="url")
    return int(query[name]) if name in query else None


def _set_query(url: str, values: Mapping[str, object]) -> str:
    """Set the query parameters `values` in `url`, preserving the encoding of the others."""
    parts = urlsplit(url)
    retained = [
        pair for pair in parts.query.split("&") if unquote(pair.split("=")[0]) not in values
    ]
    added = urlencode(values, safe="$:,", quote_via=quote)
    return parts._replace(query="&".join(filter(None, [*retained, added]))).geturl()
