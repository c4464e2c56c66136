"""Header words that break ties between the columns of a table of stays. Values decide first."""

import re

from wardcast.ingest.parsing import header_keywords


def _compile_words(choices: str, base: re.Pattern[str] | None = None) -> re.Pattern[str]:
    return re.compile(
        rf"\b(?:{'|'.join(choices.split())})\b" + (f"|{base.pattern}" if base else "")
    )


ADMITTED = _compile_words(
    r"aufnahme\w* ankunft\w* eintritt\w* ingreso llegada entrada interna[çc][ãa]o entr[ée]e "
    r"arriv[ée]e ricovero ingresso opname\w* inskrivning\w* indlæggelse\w* przyj[ęe]ci\w+ 入院\w*",
    header_keywords.ADMITTED,
)
DISCHARGED = _compile_words(
    r"entlass\w+ austritt\w* alta egreso salida sa[íi]da sortie dimissione uscita ontslag\w* "
    r"utskrivning\w* udskriv\w+ wypis\w* 退院\w* 出院\w*",
    header_keywords.DISCHARGED,
)
DIED = _compile_words(r"death died deceased dod tod\w* verstorben décès defunción óbito decesso")
# A date that is neither the admission nor the discharge, whatever else its header says.
OTHER_EVENT = _compile_words(
    r"expected planned estimated predicted target ready fit optimi[sz]ed decision birth summary "
    r"letter geplant\w* pr[ée]vue? previst[ao]"
)
# In order of preference. These match complete headers, so that a patient's home or destination is
# not taken for a location.
STAY_ID, PATIENT_ID = (
    re.compile(rf"(?:\w+ )?(?:{names}) ?(?:id|no|nr|number|nummer|key|identifier)|{alone}")
    for names, alone in [
        ("stay|spell|encounter|admission|hadm|visit|fall", "spell|stay|encounter|csn"),
        ("patient|patienten|person|subject|nhs", "mrn|patient"),
    ]
)
# Many patients share these in turn, as if one patient had many rows.
NOT_AN_ID = _compile_words(r"bed\w* room bay cubicle lit bett\w* zimmer cama letto minutes? cost")
HOSPITAL_WORDS = (
    "hospital|site|facility|trust|provider|krankenhaus|klinik|klinikum|standort|hôpital|hopital"
    "|établissement|centro|ospedale|presidio|ziekenhuis|sjukhus|szpital|病院|医院"
)
WARD_WORDS = (
    "ward|unit|department|dept|location|station|abteilung|fachabteilung|unité|unite|unidad|servicio"
    "|planta|reparto|afdeling|enfermaria|unidade|serviço|avdelning|oddział|osasto|病棟|科室"
)
HOSPITAL, WARD = (
    re.compile(rf"(?:admitting |current )?(?:{names})(?: name| code| id)?")
    for names in (HOSPITAL_WORDS, WARD_WORDS)
)
# Words in the cells of such a column, as in `Ward 3` or `Royal Infirmary`.
HOSPITAL_CELL = re.compile(r"\b(?:hospital|infirmary|krankenhaus|klinik\w*|hôpital|ospedale)\b")
WARD_CELL = re.compile(rf"\b(?:{WARD_WORDS}|icu|amu|ccu|hdu)\b")
# Numeric columns that describe a patient and are not counts.
PATIENT_ATTRIBUTE = re.compile(
    r"\b(?:id|no|number|mrn|age|code|triage|acuity|sex|gender|category|patient)$"
)
