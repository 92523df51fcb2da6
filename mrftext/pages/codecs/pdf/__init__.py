"""PDF files. pikepdf reads their structure and writes them; PDFium draws their pages."""
