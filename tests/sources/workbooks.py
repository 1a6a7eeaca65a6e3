"""Builds minimal .xlsx files and zip archives."""

import datetime
import io
import zipfile
from xml.sax.saxutils import escape

RELATIONSHIPS_NAMESPACE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def make_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def format_cell(value):
    if isinstance(value, datetime.datetime):
        return f'<c s="1"><v>{(value - datetime.datetime(1899, 12, 30)) / datetime.timedelta(1)}</v></c>'
    if isinstance(value, str):
        return f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>'
    return "<c/>" if value is None else f"<c><v>{value}</v></c>"


def format_relationships(relationship_type, targets):
    elements = (
        f'<Relationship Id="{id}" Type="{RELATIONSHIPS_NAMESPACE}/{relationship_type}" Target="{target}"/>'
        for id, target in targets.items()
    )
    return f"<Relationships>{''.join(elements)}</Relationships>"


def make_workbook(**sheets):
    sheet_elements = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    sheet_paths = {name: f"worksheets/{name}.xml" for name in sheets}
    workbook = f'<workbook xmlns:r="{RELATIONSHIPS_NAMESPACE}"><sheets>{sheet_elements}</sheets></workbook>'
    members = {
        "[Content_Types].xml": "<Types/>",
        "_rels/.rels": format_relationships("officeDocument", {"book": "xl/workbook.xml"}),
        "xl/workbook.xml": workbook,
        "xl/_rels/workbook.xml.rels": format_relationships("worksheet", sheet_paths),
        "xl/styles.xml": '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>',
    }
    for name, rows in sheets.items():
        data = "".join(f"<row>{''.join(map(format_cell, row))}</row>" for row in rows)
        members[f"xl/{sheet_paths[name]}"] = f"<worksheet><sheetData>{data}</sheetData></worksheet>"
    return make_zip(members)
